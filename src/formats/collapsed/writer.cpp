#include "formats/collapsed/writer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "base/prefetch.h"
#include "base/text.h"
#include "profile/ordering.h"
#include "profile/transform/stack_copier.h"

namespace pystack {

namespace {

// Escapes a leading `#`, since readers treat such a line as a comment.
std::string escaped(const std::string& frame) {
  return frame.starts_with('#') ? "\\x23" + printable(frame.substr(1), ";") : printable(frame, ";");
}

// The texts of all frames, stored contiguously so that they fit in the CPU cache.
class Texts {
 public:
  void add(const std::string& text) { bounds_.push_back(bytes_.append(text).size()); }
  [[nodiscard]] FrameId size() const { return static_cast<FrameId>(bounds_.size() - 1); }
  std::string_view operator[](FrameId id) const { return {&bytes_[bounds_[id]], bounds_[id + 1] - bounds_[id]}; }

 private:
  std::string bytes_;
  std::vector<std::size_t> bounds_{0};
};

// An output line that is filled backwards, from its innermost frame.
struct Line {
  StackId rest;
  std::size_t end;
  std::string_view next{};
};

// Each step up the tree is a likely cache miss, so all lines advance together to overlap the misses.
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

// Returns the rank of each FrameId when sorted by text. Unlike the ids, the ranks survive saving and reloading.
std::vector<std::uint32_t> ranks_of(const Texts& texts) {
  std::vector<FrameId> order(texts.size());
  std::iota(order.begin(), order.end(), FrameId{0});
  std::sort(order.begin(), order.end(), [&](FrameId a, FrameId b) { return texts[a] < texts[b]; });
  std::vector<std::uint32_t> ranks(order.size());
  for (std::uint32_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;
  return ranks;
}

// Converts the weights to integer counts, indexed by StackId. Each stack's rounding error is carried to the next in
// tree order, so every caller's total is right to within one, even with a thousand callees of half a count each.
std::vector<std::uint64_t> whole_counts(const StackTable& stacks, const Texts& texts, const std::vector<Tally>& own,
                                        Weight count_weight) {
  std::vector<std::uint64_t> counts(own.size());
  std::vector<StackId> uneven;
  for (StackId stack = 1; stack < own.size(); ++stack) {
    const double exact = own[stack].weight / count_weight;
    counts[stack] = rounded(exact);
    if (std::abs(exact - std::round(exact)) > 1e-6) uneven.push_back(stack);
  }
  if (uneven.empty()) return counts;
  const std::vector<std::uint32_t> places = tree_order(stacks, ranks_of(texts));
  std::sort(uneven.begin(), uneven.end(), [&](StackId a, StackId b) { return places[a] < places[b]; });
  double carried = 0;
  for (const StackId stack : uneven) {
    carried += own[stack].weight / count_weight;
    counts[stack] = rounded(carried);
    carried -= static_cast<double>(counts[stack]);
  }
  return counts;
}

// The mean length of a tick. A sample weighs its tick's length, except under `--mode cpu`. So the mean is taken over
// the samples, and the counts then add up to their number, even if there were more threads while ticks were missed.
Weight weight_of_a_count(const Profile& profile) {
  const Recording& recording = profile.recording;
  if (recording.is_of_memory()) return 1024;
  const Tally& total = profile.total();
  const bool weighs_ticks = recording.is_timed() && !recording.amounts && recording.mode != Mode::Cpu;
  return weighs_ticks && total.samples > 0 && total.weight > 0 ? total.weight / static_cast<double>(total.samples)
                                                               : recording.count_weight();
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
  const std::vector<Tally> own = profile.own_tallies();
  const Weight count_weight = weight_of_a_count(profile);
  if (texts.size() == frames.size()) {
    return write_lines(profile.stacks, texts, whole_counts(profile.stacks, texts, own, count_weight), out);
  }

  // Frames that differ only in what the format leaves out, such as two lambdas on one line, must share a line.
  StackTable merged;
  StackCopier copier(profile.stacks, merged, [&](FrameId id, std::vector<FrameId>& to) { to.push_back(frames[id]); });
  copier.copy_all();
  std::vector<Tally> sums(merged.stack_count());
  for (StackId stack = 1; stack < own.size(); ++stack) sums[copier.copy(stack)] += own[stack];
  write_lines(merged, texts, whole_counts(merged, texts, sums, count_weight), out);
}

}  // namespace pystack
