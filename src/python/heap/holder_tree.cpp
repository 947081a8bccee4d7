#include "python/heap/holder_tree.h"

#include <algorithm>
#include <numeric>

#include "base/secrets.h"

namespace pystack::python {
namespace {

constexpr std::size_t kLongestName = 64;

// A container with more items is the holder itself, whatever each of them holds.
constexpr std::uint64_t kFewItems = 8;

// An attribute is listed apart from its object if it holds this part of the whole heap. A module's always are.
constexpr std::uint64_t kPartsOfHeap = 50;

// A program may name attributes after its data, as `setattr` and `SimpleNamespace(**row)` do. A random key has more
// digits than a name, or mixes the two cases more evenly.
bool is_fit_to_show(const std::string& name) {
  constexpr std::size_t kMostDigits = 4;
  constexpr std::size_t kShortestKey = 16;
  const auto count = [&](char first, char last) {
    return static_cast<std::size_t>(
        std::ranges::count_if(name, [&](char next) { return next >= first && next <= last; }));
  };
  const std::size_t digits = count('0', '9');
  const std::size_t lower = count('a', 'z');
  const std::size_t upper = count('A', 'Z');
  const bool is_identifier = !name.empty() && (name[0] < '0' || name[0] > '9') &&
                             digits + lower + upper + count('_', '_') + count('\x80', '\xFF') == name.size();
  const bool looks_random = name.size() >= kShortestKey && 4 * std::min(lower, upper) > name.size();
  return is_identifier && name.size() <= kLongestName && digits <= kMostDigits && !looks_random && masked(name) == name;
}

}  // namespace

HolderTree::Path HolderTree::add_root(std::string text) {
  texts_.push_back(std::move(text));
  nodes_.push_back({kNoParent, static_cast<Step>(texts_.size() - 1)});
  return static_cast<Path>(nodes_.size() - 1);
}

HolderTree::Step HolderTree::intern(const std::string& text) {
  const auto [entry, is_new] = steps_by_text_.try_emplace(text, static_cast<Step>(texts_.size()));
  if (is_new) texts_.push_back(text);
  return entry->second;
}

HolderTree::Step HolderTree::step_for(const Reference& reference) {
  if (reference.kind == Reference::Kind::Item) return kItem;
  if (reference.kind == Reference::Kind::Guess) return kUnnamed;
  if (const auto known = steps_by_name_.find(reference.name); known != steps_by_name_.end()) return known->second;
  if (steps_by_name_.size() == kMaxPaths) return kUnnamed;
  const std::string name = reference.kind == Reference::Kind::Slot
                               ? objects_.c_string(reference.name)
                               : objects_.string(reference.name, kLongestName).value_or("");
  return steps_by_name_[reference.name] = is_fit_to_show(name) ? intern('.' + name) : kUnnamed;
}

// An attribute that the path has already, as in a linked list or a tree, leads back to that place.
HolderTree::Path HolderTree::follow(Path from, const Reference& reference) {
  if (reference.kind == Reference::Kind::Internal || reference.kind == Reference::Kind::OwnDict) return from;
  const Step step = step_for(reference);
  if (const auto known = children_.find(pair_key(from, step)); known != children_.end()) return known->second;
  if (children_.size() == kMaxPaths) return from;
  std::size_t steps = 0;
  for (Path outer = from; nodes_[outer].parent != kNoParent; outer = nodes_[outer].parent, ++steps) {
    if (step <= kUnnamed || nodes_[outer].step != step) continue;
    keep_whole(outer);
    return children_[pair_key(from, step)] = outer;
  }
  if (steps == kMaxSteps) return from;
  nodes_.push_back({from, step});
  return children_[pair_key(from, step)] = static_cast<Path>(nodes_.size() - 1);
}

std::string HolderTree::text_of(Path path) const {
  std::string text = texts_[nodes_[path].step];
  while (nodes_[path].parent != kNoParent) {
    path = nodes_[path].parent;
    text.insert(0, texts_[nodes_[path].step]);
  }
  const auto suffix = suffixes_.find(path);
  return suffix == suffixes_.end() ? text : text + suffix->second;
}

std::vector<Census::Holder> HolderTree::holders() const {
  std::vector<Node> totals = nodes_;
  std::uint64_t whole = 0;
  for (auto node = totals.rbegin(); node != totals.rend(); ++node) {
    (node->parent == kNoParent ? whole : totals[node->parent].bytes) += node->bytes;
    if (node->parent != kNoParent) totals[node->parent].count += node->count;
  }
  // Each path's bytes go to its `owner`: itself if it is split off, and otherwise its parent's.
  std::vector<Path> owners(nodes_.size());
  std::vector<bool> may_split(nodes_.size());
  std::vector<Node> owned(nodes_.size());
  for (Path path = 0; path < nodes_.size(); ++path) {
    const Node& node = nodes_[path];
    const bool is_root = node.parent == kNoParent;
    const bool is_of_module = !is_root && nodes_[node.parent].parent == kNoParent &&
                              nodes_[node.parent].type != nullptr && nodes_[node.parent].type->name == "module";
    const bool is_large = is_root || is_of_module || totals[path].bytes * kPartsOfHeap >= whole;
    const bool is_named = node.step > kUnnamed;
    may_split[path] = is_root || (may_split[node.parent] && !nodes_[node.parent].is_whole && is_large &&
                                  (is_named || node.count <= kFewItems));
    owners[path] = is_root || (may_split[path] && is_named) ? path : owners[node.parent];
    owned[owners[path]].count += node.count;
    owned[owners[path]].bytes += node.bytes;
  }
  std::iota(owners.begin(), owners.end(), Path{0});
  std::erase_if(owners, [&](Path path) { return owned[path].bytes == 0; });
  std::ranges::stable_sort(owners, std::greater(), [&](Path path) { return owned[path].bytes; });
  owners.resize(std::min(owners.size(), Census::kMaxHolders));
  std::vector<Census::Holder> found;
  for (const Path path : owners) {
    const HeapType* type = nodes_[path].type;
    found.push_back({text_of(path), type != nullptr ? type->name : "", owned[path].count, owned[path].bytes});
  }
  return found;
}

}  // namespace pystack::python
