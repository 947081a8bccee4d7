#pragma once

#include <cstdint>

#include "python/inspect/variables.h"

namespace pystack::python {

// Builds a hash of words and of the target's values.
class ValueHasher {
 public:
  explicit ValueHasher(const Variables& variables) : variables_(variables), objects_(variables.objects()) {}

  [[nodiscard]] std::uint64_t hash() const { return hash_; }

  void add(std::uint64_t word) { hash_ = MixingHash()(hash_ + word + 1); }

  // False, and adds nothing, unless the object is a number, a string or bytes.
  bool add_value(Address object);

  // A freed object's address goes to the next one of its size, so the address alone often repeats.
  void add_with_value(Address object) {
    add(object);
    add_value(object);
  }

  // How far the frame's `for` loops have come.
  void add_loops(const LiveFrame& frame);

 private:
  void add_bytes(Address address, std::size_t size);

  const Variables& variables_;
  const Objects& objects_;
  std::uint64_t hash_ = 0;
};

}  // namespace pystack::python
