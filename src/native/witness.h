#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "target/page_cache.h"

namespace pystack::native {

// Bytes of the target that stay as they are for as long as what we have learned there holds.
struct Witness {
  Address address = 0;
  std::vector<std::byte> bytes;

  static Witness take(PageCache& memory, Address address, std::size_t size) {
    return {address, memory.copy(address, size).value_or(std::vector<std::byte>())};
  }
};

// Checks many witnesses with one read.
class Hearing {
 public:
  void clear() { witnesses_.clear(); }

  // Gives the number by which to ask `holds`.
  std::size_t call(const Witness& witness) {
    witnesses_.push_back(&witness);
    return witnesses_.size() - 1;
  }

  // Whether all hold.
  bool hear(Target& target) {
    std::size_t size = 0;
    for (const Witness* witness : witnesses_) size += witness->bytes.size();
    bytes_.resize(std::max(bytes_.size(), size));
    requests_.clear();
    std::span<std::byte> room = bytes_;
    for (const Witness* witness : witnesses_) {
      requests_.push_back({witness->address, room.first(witness->bytes.size())});
      room = room.subspan(witness->bytes.size());
    }
    if (!requests_.empty() && !target.read(requests_)) return false;
    for (std::size_t number = 0; number < witnesses_.size(); ++number) {
      if (!holds(number)) return false;
    }
    return true;
  }

  [[nodiscard]] bool holds(std::size_t number) const {
    const std::vector<std::byte>& bytes = witnesses_[number]->bytes;
    const ReadRequest& request = requests_[number];
    return bytes.empty() || (request.filled && std::memcmp(bytes.data(), request.into.data(), bytes.size()) == 0);
  }

 private:
  std::vector<const Witness*> witnesses_;
  std::vector<ReadRequest> requests_;
  std::vector<std::byte> bytes_;
};

}  // namespace pystack::native
