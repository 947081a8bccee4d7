#include "formats/reading/builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "formats/reading/refusal.h"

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

ThreadIndex Builder::thread(Pid pid, Pid tid, std::string_view name) {
  if (pid == 0 && tid == 0 && name.empty()) return kAnyThread;
  auto& by_name = threads_[{pid, tid}];
  if (const auto known = by_name.find(name); known != by_name.end()) return known->second;
  check(profile.threads.size(), kMostItems, "threads");
  profile.threads.push_back({pid, tid, keep(name)});
  return by_name[std::string(name)] = static_cast<ThreadIndex>(profile.threads.size() - 1);
}

StackId Builder::add(ThreadIndex thread, std::span<const FrameId> frames, std::uint64_t count) {
  check(count, Profile::kMostSamples, "samples");
  check(profile.sample_count() + count, Profile::kMostSamples, "samples");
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
  if (count > 0) profile.add(thread, stack, count);
  return stack;
}

}  // namespace pystack::input
