#include "cli/commands/stall_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace pystack::cli {
namespace {

std::string milliseconds(Duration time) {
  return with_commas(static_cast<std::uint64_t>(std::chrono::round<std::chrono::milliseconds>(time).count()));
}

std::string collection_in(const Stall& stall) {
  if (stall.collecting * 10 < stall.length) return "";
  if (stall.collecting * 10 >= stall.length * 9) return " in a garbage collection (GC)";
  return fmt::format(", {} ms of that in garbage collection (GC)", milliseconds(stall.collecting));
}

}  // namespace

std::string describe_stall(const Stall& stall, Duration since, const StackTable& stacks) {
  constexpr std::size_t kFramesShown = 12;
  std::string text =
      fmt::format("Stall at {:.3f} s: thread {}{} of process {} held {} for {} ms{}{}\n",
                  std::chrono::duration<double>(since).count(), stall.tid,
                  stall.thread_name.empty() ? "" : fmt::format(" \"{}\"", printable(stall.thread_name)), stall.pid,
                  stall.kind == Stall::Kind::Gil ? "the GIL" : "its event loop", milliseconds(stall.length),
                  collection_in(stall), stall.is_over ? ":" : ", and had not let go at the last sample:");
  const std::vector<FrameId> frames = stacks.frames_of(stall.stack);
  const std::size_t skipped = frames.size() - std::min(frames.size(), kFramesShown);
  if (skipped > 0) text += fmt::format("  [{} outer frames]\n", with_commas(skipped));
  for (const FrameId frame : std::span(frames).subspan(skipped))
    text += "  " + printable(frame_text(stacks, frame)) + '\n';
  return text;
}

}  // namespace pystack::cli
