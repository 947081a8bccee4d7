#include "sources/source_texts.h"

#include "base/source_secrets.h"
#include "base/source_text.h"
#include "base/text.h"

namespace pystack {
namespace {

constexpr std::size_t kMaxKeptSize = 32 << 20;

}  // namespace

std::shared_ptr<SourceTexts::Text> SourceTexts::read(const platform::SourceFiles& place,
                                                     const platform::SourceFiles::Found& opened) {
  if (!may_be_source(opened.real_path)) return nullptr;
  if (size_ > kMaxKeptSize) {
    texts_.clear();
    size_ = 0;
  }
  const auto [entry, is_new] = texts_.try_emplace({place.identity, opened.real_path, opened.written});
  if (!is_new) return entry->second;
  std::string content = read_up_to(opened.file.get(), kMaxSourceFileSize + 1);
  if (content.size() > kMaxSourceFileSize || !is_source(opened.real_path, content)) return nullptr;
  content.shrink_to_fit();
  size_ += content.size();
  return entry->second = std::make_shared<Text>(std::move(content));
}

const std::optional<Excerpt>& SourceTexts::excerpt(Text& text, const SampledFile& file) const {
  const auto [entry, is_new] = text.excerpts_.try_emplace({file.lines, file.functions});
  if (!is_new || contradicts(text.content_, file)) return entry->second;
  if (secrets_ == Secrets::Masked && !text.masked_) text.masked_ = masked_source(text.content_);
  return entry->second = excerpt_of(text.masked_ ? *text.masked_ : text.content_, file.lines, context_);
}

}  // namespace pystack
