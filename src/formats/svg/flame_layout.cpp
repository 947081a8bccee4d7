#include "formats/svg/flame_layout.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace pystack {
namespace {

struct Node {
  FlameBox box;
  std::vector<StackId> callees;
};

// Returns the rank of each FrameId when sorted by name. Frames with the same text, such as two lambdas on one line,
// share a rank.
std::vector<std::uint32_t> rank_frames(const StackTable& stacks) {
  const auto key = [&](FrameId id) {
    const Frame& frame = stacks.frame(id);
    const Function& function = stacks.function(frame.function);
    return std::tie(function.name, function.file, frame.line, function.kind, function.module);
  };
  std::vector<FrameId> order(stacks.frame_count());
  std::iota(order.begin(), order.end(), FrameId{0});
  std::sort(order.begin(), order.end(), [&](FrameId a, FrameId b) { return key(a) < key(b); });

  std::vector<std::uint32_t> ranks(order.size());
  for (std::size_t index = 1; index < order.size(); ++index) {
    ranks[order[index]] = ranks[order[index - 1]] + (key(order[index]) == key(order[index - 1]) ? 0 : 1);
  }
  return ranks;
}

// Like `Profile::total_tallies`, but with integer weights. These add up exactly, so adjacent boxes touch and never
// overlap.
std::vector<Tally> whole_totals(const Profile& profile) {
  const Recording& recording = profile.recording;
  std::vector<Tally> totals = profile.own_tallies();
  for (Tally& own : totals) {
    const std::uint64_t count = recording.count_of(own);
    own = recording.is_timed() ? Tally{count, std::round(own.weight)} : counted(count);
  }
  for (auto stack = static_cast<StackId>(totals.size() - 1); stack != kEmptyStack; --stack) {
    totals[profile.stacks.caller(stack)] += totals[stack];
  }
  return totals;
}

// The stacks that have samples, with their callees sorted. The first node is the root. No box has its `start` yet.
std::vector<Node> call_tree(const Profile& profile) {
  const std::vector<std::uint32_t> ranks = rank_frames(profile.stacks);
  const std::vector<Tally> totals = whole_totals(profile);
  std::vector<Node> nodes(1);
  nodes[kEmptyStack].box.tally = totals[kEmptyStack];

  StackTable merged;
  std::vector<StackId> node_of(totals.size(), kEmptyStack);
  for (StackId stack = 1; stack < totals.size(); ++stack) {
    if (totals[stack].weight == 0) continue;
    const FrameId frame = profile.stacks.innermost(stack);
    const StackId caller = node_of[profile.stacks.caller(stack)];
    const StackId node = merged.push(caller, ranks[frame]);
    if (node == nodes.size()) {
      nodes.push_back(Node{FlameBox{.frame = frame, .depth = nodes[caller].box.depth + 1}, {}});
      nodes[caller].callees.push_back(node);
    }
    nodes[node].box.tally += totals[stack];
    node_of[stack] = node;
  }

  for (Node& node : nodes) {
    std::sort(node.callees.begin(), node.callees.end(),
              [&](StackId a, StackId b) { return merged.innermost(a) < merged.innermost(b); });
  }
  return nodes;
}

// A caller always ranks above its callees, so no box is kept without its caller.
bool matters_more(const FlameBox& a, const FlameBox& b) {
  return a.tally.weight != b.tally.weight ? a.tally.weight > b.tally.weight : a.depth < b.depth;
}

void leave_out_narrowest(FlameLayout& layout, std::size_t max_boxes) {
  if (layout.boxes.size() <= max_boxes) return;
  std::vector<FlameBox> ranked = layout.boxes;
  const auto cut = ranked.begin() + static_cast<std::ptrdiff_t>(max_boxes);
  std::nth_element(ranked.begin(), cut, ranked.end(), matters_more);
  layout.left_out = std::erase_if(layout.boxes, [&](const FlameBox& box) { return !matters_more(box, *cut); });
  layout.widest_left_out = cut->tally;
}

}  // namespace

FlameLayout lay_out_flames(const Profile& profile, std::size_t max_boxes) {
  std::vector<Node> nodes = call_tree(profile);
  FlameLayout layout;
  layout.total = nodes[kEmptyStack].box.tally;

  std::vector<StackId> pending{kEmptyStack};
  while (!pending.empty()) {
    const Node& node = nodes[pending.back()];
    pending.pop_back();
    if (node.box.depth > 0) layout.boxes.push_back(node.box);
    Weight start = node.box.start;
    for (const StackId callee : node.callees) {
      nodes[callee].box.start = start;
      start += nodes[callee].box.tally.weight;
    }
    pending.insert(pending.end(), node.callees.rbegin(), node.callees.rend());
  }

  leave_out_narrowest(layout, max_boxes);
  for (const FlameBox& box : layout.boxes) layout.depth = std::max(layout.depth, box.depth);
  return layout;
}

}  // namespace pystack
