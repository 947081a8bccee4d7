#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "target/page_cache.h"

namespace pystack::native {

// A copy of some of the target's bytes, such as a library's headers. While they still match, whatever we cached about
// that code is valid.
struct Fingerprint {
  Address address = 0;
  std::vector<std::byte> bytes;

  static Fingerprint take(PageCache& memory, Address address, std::size_t size) {
    return {address, memory.copy(address, size).value_or(std::vector<std::byte>())};
  }
};

// Checks many fingerprints with one read.
class FingerprintCheck {
 public:
  void clear() { fingerprints_.clear(); }

  // Returns the index to pass to `holds`. The fingerprint must stay alive until then.
  std::size_t add(const Fingerprint& fingerprint) {
    fingerprints_.push_back(&fingerprint);
    return fingerprints_.size() - 1;
  }

  // Rereads all the fingerprints' bytes, and returns whether all still match.
  bool verify(Target& target) {
    std::size_t size = 0;
    for (const Fingerprint* fingerprint : fingerprints_) size += fingerprint->bytes.size();
    bytes_.resize(std::max(bytes_.size(), size));
    requests_.clear();
    std::span<std::byte> room = bytes_;
    for (const Fingerprint* fingerprint : fingerprints_) {
      requests_.push_back({fingerprint->address, room.first(fingerprint->bytes.size())});
      room = room.subspan(fingerprint->bytes.size());
    }
    if (!requests_.empty() && !target.read(requests_)) return false;
    for (std::size_t number = 0; number < fingerprints_.size(); ++number) {
      if (!holds(number)) return false;
    }
    return true;
  }

  // Whether this fingerprint matched in the last `verify`.
  [[nodiscard]] bool holds(std::size_t number) const {
    const std::vector<std::byte>& bytes = fingerprints_[number]->bytes;
    const ReadRequest& request = requests_[number];
    return bytes.empty() || (request.filled && std::memcmp(bytes.data(), request.into.data(), bytes.size()) == 0);
  }

 private:
  std::vector<const Fingerprint*> fingerprints_;
  std::vector<ReadRequest> requests_;
  std::vector<std::byte> bytes_;
};

}  // namespace pystack::native
