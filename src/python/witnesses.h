#pragma once

#include <algorithm>
#include <deque>
#include <utility>

#include "python/objects/objects.h"

namespace pystack::python {

// The words on which a walk through a running target relied. If a later read finds them the same, what the walk
// found existed all at once, at an instant between the two.
class Witnesses {
 public:
  // Reads a word, and remembers it.
  Address word(const Objects& objects, Address address) {
    return words_.emplace_back(address, objects.word(address)).second;
  }

  [[nodiscard]] std::size_t size() const { return words_.size(); }
  void clear() { words_.clear(); }

  // Of those that were added between two values of `size()`. The cache of pages must have been emptied since.
  [[nodiscard]] bool agree(const Objects& objects, std::size_t begin, std::size_t end) const {
    return std::all_of(words_.begin() + static_cast<std::ptrdiff_t>(begin),
                       words_.begin() + static_cast<std::ptrdiff_t>(end),
                       [&](const auto& next) { return objects.word(next.first) == next.second; });
  }

 private:
  std::deque<std::pair<Address, Address>> words_;
};

}  // namespace pystack::python
