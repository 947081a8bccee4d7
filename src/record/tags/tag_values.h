#pragma once

#include <tsl/robin_map.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/secrets.h"
#include "profile/tag_table.h"

namespace pystack {

// Makes tags of text from the targets of one recording: cut, and limited in number.
class TagValues {
 public:
  static constexpr std::size_t kMaxOfOwnKey = 100'000;  // Routes, tests and the like.
  static constexpr std::size_t kMaxOfUsersKey = 10'000;
  static constexpr std::size_t kMaxLength = 400;  // In characters.

  static constexpr std::string_view kOverflow = "<other: over the limit>";
  static constexpr std::string_view kNotRead = "<not read>";

  explicit TagValues(TagTable& tags) : tags_(tags) {}

  // `secrets` says whether to mask the text.
  //
  // It was read while the target ran, so it may be that of another object which has taken a freed one's address.
  // Therefore a text that is new counts only if `is_confirmed`, which should read it again. Otherwise this is nullopt.
  std::optional<TagId> tag_for(std::string_view key, const std::string& text, std::size_t most,
                               const std::function<bool()>& is_confirmed, Secrets secrets = Secrets::Shown);

  // The table of tags has been replaced by an empty one.
  void forget() { by_key_.clear(); }

 private:
  TagTable& tags_;
  std::map<std::string, tsl::robin_map<std::string, TagId>, std::less<>> by_key_;
};

}  // namespace pystack
