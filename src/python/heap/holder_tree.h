#pragma once

#include <tsl/robin_map.h>

#include <string>
#include <vector>

#include "python/heap/census.h"
#include "python/heap/object_reader.h"

namespace pystack::python {

// The paths from the roots of the heap, each with the bytes that were first reached by it. All the items of a container
// share one path, so a path never shows a key.
class HolderTree {
 public:
  using Path = std::uint32_t;

  // Past either, an object counts for the path of the one that refers to it.
  static constexpr std::size_t kMaxPaths = 1 << 21;
  static constexpr std::size_t kMaxSteps = 16;

  explicit HolderTree(const Objects& objects) : objects_(objects) {}

  Path add_root(std::string text);

  // No path that goes on from there is listed apart.
  void keep_whole(Path path) { nodes_[path].is_whole = true; }

  // The text that follows the steps of each path from that root.
  void set_suffix(Path root, std::string suffix) { suffixes_[root] = std::move(suffix); }

  Path follow(Path from, const Reference& reference);

  void add(Path path, const HeapType& type, std::uint64_t bytes) {
    Node& node = nodes_[path];
    if (node.count++ == 0) node.type = &type;
    node.bytes += bytes;
  }

  // The paths at which a user would look for the cause. Each ends in a name, and goes no deeper than a large container.
  [[nodiscard]] std::vector<Census::Holder> holders() const;

 private:
  using Step = std::uint32_t;  // An index in `texts_`.
  static constexpr Step kItem = 0;
  static constexpr Step kUnnamed = 1;
  static constexpr Path kNoParent = UINT32_MAX;

  struct Node {
    Path parent = kNoParent;
    Step step = 0;
    const HeapType* type = nullptr;  // Of its first object.
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;
    bool is_whole = false;
  };

  Step intern(const std::string& text);
  Step step_for(const Reference& reference);
  [[nodiscard]] std::string text_of(Path path) const;

  const Objects& objects_;
  std::vector<Node> nodes_;  // Each comes after its parent.
  std::vector<std::string> texts_{"[*]", ".*"};
  tsl::robin_map<std::string, Step> steps_by_text_;
  IntegerMap<Step> steps_by_name_;  // By the address of the name.
  IntegerMap<Path> children_;       // By the parent and the step.
  IntegerMap<std::string> suffixes_;
};

}  // namespace pystack::python
