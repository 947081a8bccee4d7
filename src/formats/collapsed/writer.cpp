#include "formats/collapsed/writer.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/prefetch.h"
#include "base/text.h"
#include "profile/transform/copy_stacks.h"

namespace pystack {

namespace {

// Readers take a line that begins with `#` for a comment.
std::string escaped(const std::string& frame) {
  return frame.starts_with('#') ? "\\x23" + printable(frame.substr(1), ";") : printable(frame, ";");
}

// The texts of frames, end to end so that they fit the CPU's cache.
class Texts {
 public:
  void add(const std::string& text) { bounds_.push_back(bytes_.append(text).size()); }
  [[nodiscard]] FrameId size() const { return static_cast<FrameId>(bounds_.size() - 1); }
  std::string_view operator[](FrameId id) const { return {&bytes_[bounds_[id]], bounds_[id + 1] - bounds_[id]}; }

 private:
  std::string bytes_;
  std::vector<std::size_t> bounds_{0};
};

// A line that is being filled from the end of its stack.
struct Line {
  StackId rest;
  std::size_t end;
  std::string_view next{};
};

// Each step up the tree waits for memory. So the lines take their steps together, and those waits overlap.
void fill_lines(const StackTable& stacks, const Texts& texts, std::vector<Line>& lines, char* block) {
  while (!lines.empty()) {
    for (Line& line : lines) {
      line.next = texts[stacks.innermost(line.rest)];
      line.rest = stacks.caller(line.rest);
      prefetch(line.next.data());
      prefetch(line.next.data() + line.next.size());
    }
    for (Line& line : lines) {
      line.end -= line.next.size() + 1;
      line.next.copy(block + line.end, line.next.size());
    }
    std::erase_if(lines, [](const Line& line) { return line.rest == kEmptyStack; });
  }
}

void write_lines(const StackTable& stacks, const Texts& texts, const std::vector<std::uint64_t>& counts,
                 std::ostream& out) {
  constexpr std::size_t kBlock = 1 << 16;
  std::vector<std::size_t> sizes(counts.size());  // With a separator after each frame.
  for (StackId stack = 1; stack < sizes.size(); ++stack) {
    sizes[stack] = sizes[stacks.caller(stack)] + texts[stacks.innermost(stack)].size() + 1;
  }
  std::vector<Line> lines;
  std::string block;
  for (StackId stack = 1; stack < counts.size(); ++stack) {
    if (counts[stack] > 0) {
      block.append(sizes[stack], ';').back() = ' ';
      lines.push_back({stack, block.size()});
      block.append(std::to_string(counts[stack])) += '\n';
    }
    if (block.size() < kBlock && stack + 1 < counts.size()) continue;
    fill_lines(stacks, texts, lines, block.data());
    out << block;
    block.clear();
  }
}

}  // namespace

void write_collapsed(const Profile& profile, std::ostream& out) {
  tsl::robin_map<std::string, FrameId> ids;
  Texts texts;
  std::vector<FrameId> frames;
  for (FrameId frame = 0; frame < profile.stacks.frame_count(); ++frame) {
    const auto [entry, is_new] = ids.try_emplace(escaped(frame_text(profile.stacks, frame)), texts.size());
    if (is_new) texts.add(entry->first);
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
