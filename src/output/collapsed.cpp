#include "output/collapsed.h"

#include <string>
#include <vector>

#include "base/text.h"
#include "profile/copy_stacks.h"

namespace pystack {

namespace {

// Readers take a line that begins with `#` for a comment.
std::string escaped(const std::string& frame) {
  return frame.starts_with('#') ? "\\x23" + printable(frame.substr(1), ";") : printable(frame, ";");
}

void write_lines(const StackTable& stacks, const std::vector<std::string>& texts,
                 const std::vector<std::uint64_t>& counts, std::ostream& out) {
  std::vector<FrameId> frames;
  std::string lines;
  for (StackId stack = 1; stack < counts.size(); ++stack) {
    if (counts[stack] == 0) continue;
    stacks.frames_of(stack, frames);
    for (const FrameId frame : frames) lines.append(texts[frame]) += ';';
    lines.back() = ' ';
    lines.append(std::to_string(counts[stack])) += '\n';
    if (lines.size() < 1 << 16) continue;
    out << lines;
    lines.clear();
  }
  out << lines;
}

}  // namespace

void write_collapsed(const Profile& profile, std::ostream& out) {
  tsl::robin_map<std::string, FrameId> ids;
  std::vector<std::string> texts;
  std::vector<FrameId> frames;
  for (FrameId frame = 0; frame < profile.stacks.frame_count(); ++frame) {
    const auto [entry, is_new] =
        ids.try_emplace(escaped(frame_text(profile.stacks, frame)), static_cast<FrameId>(texts.size()));
    if (is_new) texts.push_back(entry->first);
    frames.push_back(entry->second);
  }
  const std::vector<std::uint64_t> own = profile.own_counts();
  if (texts.size() == frames.size()) return write_lines(profile.stacks, texts, own, out);

  // Frames that differ only in what the format leaves out, such as two lambdas on one line, must share a line.
  StackTable merged;
  const std::vector<StackId> stacks = copy_stacks(profile.stacks, merged, [&](FrameId id) { return frames[id]; });
  std::vector<std::uint64_t> counts(merged.stack_count());
  for (StackId stack = 1; stack < own.size(); ++stack) counts[stacks[stack]] += own[stack];
  write_lines(merged, texts, counts, out);
}

}  // namespace pystack
