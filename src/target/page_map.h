#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/address.h"
#include "base/result.h"

namespace pystack {

// In bytes.
struct ResidentSize {
  std::uint64_t total = 0;
  std::uint64_t anonymous = 0;  // Without files and shared memory, where the system tells those apart.
};

// Which pages of a process are in memory. To ask does not bring a page in.
class PageMap {
 public:
  enum class State : std::uint8_t {
    Absent,  // Or it is a file's.
    Shared,  // With a parent or a child since a fork, or the kernel's page of zeros.
    Exclusive,
  };

  struct Range {
    Address start = 0;
    Address end = 0;
  };

  PageMap() = default;
  PageMap(const PageMap&) = delete;
  PageMap& operator=(const PageMap&) = delete;
  virtual ~PageMap() = default;

  [[nodiscard]] virtual std::size_t page_size() const = 0;

  // The private, writable mappings, in ascending order.
  virtual Read<std::vector<Range>> ranges() = 0;

  // Of the pages from `start` on.
  virtual Read<void> read(Address start, std::span<State> states) = 0;
};

}  // namespace pystack
