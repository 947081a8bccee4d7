#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "target/target.h"

namespace pystack::native {

// Our copy of a thread's stack. It has two parts, since the thread may be on a second stack, such as a `sigaltstack`.
class StackCopy {
 public:
  struct Part {
    Address begin = 0;
    Address end = 0;
    bool ends_at_hole = false;
    std::vector<std::byte> bytes;  // `bytes[0]` is the byte at `origin`.
    Address origin = 0;
  };

  // Copies [begin, end) into part `index`. If some pages are unreadable, keeps the readable run that contains `anchor`,
  // or the first run after it.
  void read(Target& target, std::size_t index, Address begin, Address anchor, Address end) {
    Part& part = parts_[index];
    part.begin = part.origin = begin;
    part.end = end;
    part.ends_at_hole = false;
    if (part.bytes.size() < end - begin) part.bytes.resize(end - begin);
    if (target.read_into(begin, {part.bytes.data(), end - begin})) return;

    for (Address next = begin, stop = 0; next < end; next = stop) {
      stop = next + std::min<Address>(end - next, kPage - next % kPage);  // Avoids overflow in the last page.
      if (target.read_into(next, {&part.bytes[next - begin], stop - next})) continue;
      part.ends_at_hole = next > anchor && (next > part.begin || next - anchor > kMaxOvershoot);
      if (part.ends_at_hole) {
        part.end = next;
        return;
      }
      part.begin = stop;
    }
  }

  // Makes `bytes`, which lay at `address`, the whole copy.
  void assign(Address address, std::span<const std::byte> bytes) {
    Part& part = parts_[0];
    part.begin = part.origin = address;
    part.end = address + bytes.size();
    part.ends_at_hole = false;
    if (part.bytes.size() < bytes.size()) part.bytes.resize(bytes.size());
    std::copy(bytes.begin(), bytes.end(), part.bytes.begin());
    clear(1);
  }

  // Replaces what the first part holds of that range. Returns false if it does not hold its start.
  bool overwrite(Address address, std::span<const std::byte> bytes) {
    Part& part = parts_[0];
    if (address < part.begin || address >= part.end) return false;
    std::copy_n(bytes.begin(), std::min<std::size_t>(bytes.size(), part.end - address),
                &part.bytes[address - part.origin]);
    return true;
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
  // After a stack overflow, the stack pointer lies below the stack's memory. This is how far below it may be.
  static constexpr std::size_t kMaxOvershoot = 16 * kPage;

  std::array<Part, 2> parts_;
};

}  // namespace pystack::native
