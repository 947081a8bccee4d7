// `PyContext.ctx_vars` is a `PyHamtObject`: a tree whose leaves are pairs of a `PyContextVar` and its value.
// tools/object_probe.py checks the places that are used here.
#include "python/inspect/context_variables.h"

#include <algorithm>
#include <vector>

namespace pystack::python {
namespace {

constexpr std::size_t kMaxNodes = 4096;
constexpr std::size_t kChildrenOfArrayNode = 32;
constexpr Address kMaxSlotsOfNode = 64;

}  // namespace

Address context_variable(const Objects& objects, Address context, std::string_view name) {
  if (!objects.is_instance(context, "_contextvars.Context") && !objects.has_type(context, "Context")) return 0;
  const Address header = objects.layout().object_header_size();
  std::vector<Address> nodes{objects.first_member(objects.word(context + header + kWord))};
  for (std::size_t next = 0; next < std::min(nodes.size(), kMaxNodes); ++next) {
    const Address members = nodes[next] + header;
    if (objects.has_type(nodes[next], "hamt_array_node")) {
      for (std::size_t index = 0; index < kChildrenOfArrayNode; ++index) {
        if (const Address child = objects.word(members + index * kWord)) nodes.push_back(child);
      }
      continue;
    }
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
