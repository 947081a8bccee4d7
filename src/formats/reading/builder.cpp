#include "formats/reading/builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "formats/reading/refusal.h"
#include "profile/threads.h"

namespace pystack::input {

void Builder::check(std::size_t count, std::size_t limit, const char* what) {
  if (count <= limit) return;
  throw Refusal(fmt::format("there are more than {} {}. Split the file, or record less.", with_commas(limit), what));
}

std::string Builder::keep(std::string_view text) {
  check(text_ += text.size(), kMostText, "bytes of names");
  return std::string(text);
}

FrameId Builder::frame(FunctionId function, int line) {
  check(profile.stacks.frame_count() + 1, kMostItems, "frames");
  return profile.stacks.intern(Frame{function, line});
}

TagSetId Builder::thread(Pid pid, Pid tid, std::string_view name, std::optional<bool> is_main) {
  if (pid == 0 && tid == 0 && name.empty()) return kNoTags;
  auto& by_name = threads_[{pid, tid}];
  if (const auto known = by_name.find(name); known != by_name.end()) return known->second;
  check(++thread_count_, kMostItems, "threads");
  const bool is_main_thread = is_main.value_or((tid != 0 && tid == pid) || name == "MainThread");
  return by_name[std::string(name)] = tags_for(profile.tags, {pid, tid, keep(name), is_main_thread});
}

TagId Builder::tag(std::string_view key, std::string_view value, StackId stack) {
  const std::size_t known = profile.tags.tag_count();
  const TagId id = profile.tags.intern(key, value, stack);
  if (profile.tags.tag_count() > known) check(text_ += key.size() + value.size(), kMostText, "bytes of names");
  return id;
}

TagSetId Builder::with_tag(TagSetId base, TagId tag) {
  const std::size_t known = profile.tags.set_count();
  const TagSetId id = profile.tags.with(base, tag);
  check(other_tag_sets_ += profile.tags.set_count() - known, kMostItems, "sets of tags");
  return id;
}

void Builder::add(SampleKey key, Tally tally) {
  check(tally.samples, Profile::kMostSamples, "samples");
  check(profile.total().samples + tally.samples, Profile::kMostSamples, "samples");
  if (!tally.empty()) profile.add(key, tally);
}

StackId Builder::add(TagSetId tags, std::span<const FrameId> frames, Tally tally) {
  const auto shared = static_cast<std::size_t>(
      std::mismatch(frames.begin(), frames.end(), last_frames_.begin(), last_frames_.end()).first - frames.begin());
  last_frames_.assign(frames.begin(), frames.end());
  last_stacks_.resize(shared + 1);
  StackTable& stacks = profile.stacks;
  for (const FrameId frame : frames.subspan(shared)) last_stacks_.push_back(stacks.push(last_stacks_.back(), frame));
  check(stacks.stack_count(), kMostNodes, "distinct stacks and callers");
  const StackId stack = frames.empty()
                            ? stacks.push(kEmptyStack, stacks.intern_label(FrameKind::Marker, "<no Python frames>"))
                            : last_stacks_.back();
  add({tags, stack}, tally);
  return stack;
}

}  // namespace pystack::input
