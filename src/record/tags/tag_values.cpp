#include "record/tags/tag_values.h"

#include "base/source_text.h"

namespace pystack {

std::optional<TagId> TagValues::tag_for(std::string_view key, const std::string& text, std::size_t most,
                                        const std::function<bool()>& is_confirmed, Secrets secrets) {
  auto values = by_key_.find(key);
  if (values == by_key_.end()) values = by_key_.try_emplace(std::string(key)).first;
  if (const auto known = values->second.find(text); known != values->second.end()) return known->second;
  if (values->second.size() >= most) return tags_.intern(key, kOverflow);
  if (!is_confirmed()) return std::nullopt;
  return values->second[text] = tags_.intern(key, cut_to(secrets == Secrets::Masked ? masked(text) : text, kMaxLength));
}

}  // namespace pystack
