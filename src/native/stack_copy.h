#pragma once

#include <array>
#include <optional>
#include <vector>

#include "target/target.h"

namespace pystack::native {

// Our copy of a thread's stack, and of a second one that it has left for a while, as for a signal's handler.
class StackCopy {
 public:
  struct Part {
    Address begin = 0;
    Address end = 0;
    bool ends_at_hole = false;
    std::vector<std::byte> bytes;  // From `origin` on.
    Address origin = 0;
  };

  // Copies as much of the range as is in one piece with `anchor`, or with the first memory after it.
  void read(Target& target, std::size_t index, Address begin, Address anchor, Address end) {
    Part& part = parts_[index];
    part.begin = part.origin = begin;
    part.end = end;
    part.ends_at_hole = false;
    if (part.bytes.size() < end - begin) part.bytes.resize(end - begin);
    if (target.read_into(begin, {part.bytes.data(), end - begin})) return;

    for (Address next = begin, stop = 0; next < end; next = stop) {
      stop = next + std::min<Address>(end - next, kPage - next % kPage);  // The last page has none after it.
      if (target.read_into(next, {&part.bytes[next - begin], stop - next})) continue;
      part.ends_at_hole = next > anchor && (next > part.begin || next - anchor > kMaxOvershoot);
      if (part.ends_at_hole) {
        part.end = next;
        return;
      }
      part.begin = stop;
    }
  }

  void clear(std::size_t index) { parts_[index].begin = parts_[index].end = 0; }

  [[nodiscard]] const Part& part(std::size_t index) const { return parts_[index]; }

  [[nodiscard]] std::optional<std::uint64_t> word(Address address) const {
    for (const Part& part : parts_) {
      if (address >= part.begin && address < part.end && part.end - address >= kWord) {
        return load<std::uint64_t>(&part.bytes[address - part.origin]);
      }
    }
    return std::nullopt;
  }

 private:
  // A stack that has overflowed has its pointer under its memory.
  static constexpr std::size_t kMaxOvershoot = 16 * kPage;

  std::array<Part, 2> parts_;
};

}  // namespace pystack::native
