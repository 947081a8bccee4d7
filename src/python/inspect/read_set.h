#pragma once

#include <deque>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "python/objects/objects.h"

namespace pystack::python {

// The words that a walk through a running target has read, with their values. If a later read finds all of them
// unchanged, we take it that what the walk found existed all at once, at an instant between the two reads.
class ReadSet {
 public:
  // Reads a word, and remembers it.
  Address word(const Objects& objects, Address address) {
    return words_.emplace_back(address, objects.word(address)).second;
  }

  // The same for a field of an object. Null if the object is null.
  Address member(const Objects& objects, Address object, Field<Address> field) {
    return object == 0 ? 0 : word(objects, object + field.offset);
  }

  // The same for `Objects::follow`. `path` is not copied, so it must be a literal.
  Address follow(const Objects& objects, Address instance, std::string_view path);

  // Adds the reads from `begin` to `end`, two earlier values of `size()`, once more. This is for a walk that reuses
  // their result.
  void repeat(std::size_t begin, std::size_t end);

  [[nodiscard]] std::size_t size() const { return words_.size(); }
  void clear();

  // Whether the reads from `begin` to `end`, two earlier values of `size()`, give the same values in `objects`. Its
  // cache must not hold the pages from which they were first read.
  [[nodiscard]] bool agree(const Objects& objects, std::size_t begin, std::size_t end) const;

 private:
  // An attribute's slot moves when its dict is resized, so it is looked up by name again.
  struct Attribute {
    std::size_t place;  // The index in `words_` of the instance's `ob_type`.
    Address instance;
    std::string_view path;
    Address value;
  };

  [[nodiscard]] std::span<const Attribute> attributes_between(std::size_t begin, std::size_t end) const;

  std::deque<std::pair<Address, Address>> words_;
  std::vector<Attribute> attributes_;
};

}  // namespace pystack::python
