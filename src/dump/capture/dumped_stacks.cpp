#include "dump/capture/dumped_stacks.h"

#include "base/text.h"

namespace pystack {

const char* error_of(python::Quality quality) {
  switch (quality) {
    case python::Quality::Unfinished: return "the innermost call may be missing: it ended before it could be read";
    case python::Quality::LacksLine: return "a line is missing: its call ended before it could be read";
    case python::Quality::Broken: return "the outer frames could not be read";
    case python::Quality::Lost: return "the stack could not be read";
    case python::Quality::Whole: break;
  }
  return "";
}

// Each dumped frame owns a copy of its names, so a deep stack with long names would cost us far more memory than it
// costs the target. Past a total size, long names are cut.
std::string DumpedStacks::copy_of(const std::string& name) {
  constexpr std::size_t kShortName = 256;
  constexpr std::size_t kMaxSizeOfLongNames = 128 << 20;
  if (name.size() <= kShortName) return name;
  size_of_long_names_ += name.size();
  if (size_of_long_names_ <= kMaxSizeOfLongNames) return name;
  std::string_view rest = name;
  while (name.size() - rest.size() < kShortName) take_code_point(rest);
  return name.substr(0, name.size() - rest.size()) + (rest.empty() ? "" : "…");
}

Frames DumpedStacks::convert(std::span<const python::LiveFrame> frames) {
  Frames dumped;
  dumped.reserve(frames.size());
  for (const python::LiveFrame& frame : frames) {
    const python::Code& code = *frame.code;
    dumped.push_back(
        {FrameKind::Python, copy_of(code.function.name), copy_of(code.function.file), code.position_of(frame.unit)});
    dumped.back().first_line = code.function.first_line;
  }
  return dumped;
}

std::shared_ptr<const Frames> DumpedStacks::of(std::span<const python::LiveFrame> frames) {
  key_.clear();
  for (const python::LiveFrame& frame : frames) key_.emplace_back(frame.code.get(), frame.unit);
  Shared& shared = shared_[key_];
  if (!shared.frames) shared = {{frames.begin(), frames.end()}, std::make_shared<Frames>(convert(frames))};
  return shared.frames;
}

DumpedStack DumpedStacks::of(const python::Thread& thread, const python::Variables& variables, Check check) {
  if (thread.quality() == python::Quality::Lost) return {std::make_shared<Frames>()};
  const python::FrameChain& chain = thread.chain();
  const std::vector<python::LiveFrame> live = python::live_frames(chain.frames());
  DumpedStack stack{of(live)};
  if (request_.locals) locals_.add(live, variables, stack.locals, {}, check);
  locals_.finish();
  const std::size_t inherited = python::count_inherited(chain.frames());
  if (chain.marker() == nullptr && thread.stack() == thread.unmarked_stack() && inherited == 0) return stack;

  auto marked = std::make_shared<Frames>();
  auto next = stack.frames->begin();
  thread.visit_stack(
      [&](const python::ChainedFrame& frame) {
        if (frame.shown) marked->emplace_back(*next++).is_inherited = &frame < chain.frames().data() + inherited;
      },
      [&](const char* marker) {
        marked->push_back({FrameKind::Marker, marker, {}, {}});
      });
  stack.frames = std::move(marked);
  return stack;
}

}  // namespace pystack
