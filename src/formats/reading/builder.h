#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/address.h"
#include "profile/profile.h"

namespace pystack::input {

// Fills a profile from a file that is not trusted. Past a limit it throws a Refusal.
class Builder {
 public:
  static constexpr std::size_t kMostNodes = std::size_t{1} << 25;  // Nodes in the stack tree.
  static constexpr std::size_t kMostItems = std::size_t{1} << 23;  // Items of any other kind.
  static constexpr std::size_t kMostDepth = std::size_t{1} << 21;
  static constexpr std::size_t kMostTags = 256;  // Tags on one sample.
  static constexpr std::size_t kMostText = std::size_t{1} << 29;

  Profile profile;

  // Throws a Refusal if `count` exceeds `limit`.
  static void check(std::size_t count, std::size_t limit, const char* what);

  // Copies the text, and counts it towards the limit on total text size.
  std::string keep(std::string_view text);

  FrameId frame(FunctionId function, int line);

  // Where the file does not say which thread is the main one, it is the one with the process's id, as on Linux, or with
  // the name that `threading` gives it.
  TagSetId thread(Pid pid, Pid tid, std::string_view name, std::optional<bool> is_main = std::nullopt);
  TagId tag(std::string_view key, std::string_view value, StackId stack = kEmptyStack);
  TagSetId with_tag(TagSetId base, TagId tag);

  // The frames are outermost first. Returns their stack.
  StackId add(TagSetId tags, std::span<const FrameId> frames, Tally tally);
  void add(SampleKey key, Tally tally);

 private:
  std::size_t text_ = 0;
  // Keyed by pid and tid, then by name.
  std::map<std::pair<Pid, Pid>, std::map<std::string, TagSetId, std::less<>>> threads_;
  std::size_t thread_count_ = 0;
  std::size_t other_tag_sets_ = 0;
  std::vector<FrameId> last_frames_;
  std::vector<StackId> last_stacks_{kEmptyStack};  // The stack of each prefix of the last frames added.
};

}  // namespace pystack::input
