#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

// Python's `marshal` format, as far as a pstats file uses it. Python/marshal.c of CPython defines it.
namespace pystack::input {

struct Marshalled {
  enum class Kind : std::uint8_t { Other, Integer, Real, Text, Tuple, Dict };

  Kind kind = Kind::Other;
  double number = 0;
  std::string_view text{};
  std::vector<const Marshalled*> items{};  // A dict's keys and values alternate.

  [[nodiscard]] bool is_number() const { return kind == Kind::Integer || kind == Kind::Real; }
  [[nodiscard]] bool is_tuple_of(std::size_t size) const { return kind == Kind::Tuple && items.size() == size; }
};

// All the values, of which the first holds the others. They point into `bytes`, and form no cycle. Throws a Refusal.
std::deque<Marshalled> unmarshal(std::string_view bytes);

}  // namespace pystack::input
