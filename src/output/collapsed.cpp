#include "output/collapsed.h"

#include <string>
#include <vector>

#include "base/text.h"

namespace pystack {

void write_collapsed(const Profile& profile, std::ostream& out) {
  // Frames that differ only in what the format leaves out, such as two lambdas on one line, must share a line.
  StackTable merged;
  std::vector<FrameId> frames;
  frames.reserve(profile.stacks.frame_count());
  for (FrameId frame = 0; frame < profile.stacks.frame_count(); ++frame) {
    frames.push_back(merged.intern_label(FrameKind::Marker, printable(frame_text(profile.stacks, frame), ";")));
  }
  const std::vector<std::uint64_t> own = profile.own_counts();
  std::vector<StackId> stacks(own.size(), kEmptyStack);
  std::vector<std::uint64_t> counts(own.size());
  for (StackId stack = 1; stack < own.size(); ++stack) {
    stacks[stack] = merged.push(stacks[profile.stacks.caller(stack)], frames[profile.stacks.innermost(stack)]);
    counts[stacks[stack]] += own[stack];
  }

  for (StackId stack = 1; stack < counts.size(); ++stack) {
    if (counts[stack] == 0) continue;
    const char* separator = "";
    for (const FrameId frame : merged.frames_of(stack)) {
      out << separator << merged.function(merged.frame(frame).function).name;
      separator = ";";
    }
    out << ' ' << counts[stack] << '\n';
  }
}

}  // namespace pystack
