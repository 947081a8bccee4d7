// `PyContext.ctx_vars` is a `PyHamtObject`: a tree whose leaves are pairs of a `PyContextVar` and its value.
// tools/object_probe.py checks the places that are used here.
#include "python/inspect/context_variables.h"

#include <algorithm>
#include <vector>

#include "python/code/code.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxNodes = 4096;
constexpr std::size_t kChildrenOfArrayNode = 32;
constexpr Address kMaxSlotsOfNode = 64;

}  // namespace

std::optional<Address> context_variable(const Objects& objects, Address mapping, std::string_view name) {
  const auto is_live = [&](Address object, std::string_view type) {
    return objects.has_type(object, type) && !looks_freed(objects.memory(), objects.layout(), object);
  };
  if (!is_live(mapping, "hamt")) return std::nullopt;
  const Address header = objects.layout().object_header_size();
  std::vector<Address> nodes{objects.first_member(mapping)};
  for (std::size_t next = 0; next < std::min(nodes.size(), kMaxNodes); ++next) {
    const Address members = nodes[next] + header;
    if (is_live(nodes[next], "hamt_array_node")) {
      for (std::size_t index = 0; index < kChildrenOfArrayNode; ++index) {
        if (const Address child = objects.word(members + index * kWord)) nodes.push_back(child);
      }
      continue;
    }
    if (!is_live(nodes[next], "hamt_bitmap_node") && !is_live(nodes[next], "hamt_collision_node")) return std::nullopt;
    // A bitmap node and a collision node both have `ob_size`, one more word, and the pairs. A pair without a key holds
    // a further node.
    for (Address slot = 0; slot < std::min(objects.word(members), kMaxSlotsOfNode); slot += 2) {
      const Address key = objects.word(members + (2 + slot) * kWord);
      const Address value = objects.word(members + (3 + slot) * kWord);
      if (key == 0) nodes.push_back(value);
      if (key != 0 && objects.string(objects.first_member(key), name.size()) == name) return value;
    }
  }
  return 0;
}

}  // namespace pystack::python
