#pragma once

#include <deque>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "python/objects/objects.h"

namespace pystack::python {

// The words on which a walk through a running target relied. If a later read finds them the same, what the walk
// found existed all at once, at an instant between the two.
class ReadSet {
 public:
  // Reads a word, and remembers it.
  Address word(const Objects& objects, Address address) {
    return words_.emplace_back(address, objects.word(address)).second;
  }

  // The same for a member of an object. Null if the object is.
  Address member(const Objects& objects, Address object, Field<Address> field) {
    return object == 0 ? 0 : word(objects, object + field.offset);
  }

  // The same for `Objects::follow`. The path must be a literal.
  Address follow(const Objects& objects, Address instance, std::string_view path);

  // Adds once more those that were added between two values of `size()`, for a walk that reuses what they told.
  void repeat(std::size_t begin, std::size_t end);

  [[nodiscard]] std::size_t size() const { return words_.size(); }
  void clear();

  // Of those that were added between two values of `size()`. The cache of pages must have been emptied since.
  [[nodiscard]] bool agree(const Objects& objects, std::size_t begin, std::size_t end) const;

 private:
  // An attribute may move, so it is looked up anew.
  struct Attribute {
    std::size_t place;  // In `words_`, of the instance's type.
    Address instance;
    std::string_view path;
    Address value;
  };

  [[nodiscard]] std::span<const Attribute> attributes_between(std::size_t begin, std::size_t end) const;

  std::deque<std::pair<Address, Address>> words_;
  std::vector<Attribute> attributes_;
};

}  // namespace pystack::python
