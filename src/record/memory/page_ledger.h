#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "target/page_map.h"

namespace pystack {

// Knows for each page of a process whether it is new since the first scan, and who touched it first. Page faults say
// who, and scans of the `PageMap` say which pages are still there.
class PageLedger {
 public:
  // The caller's number for whoever has caused a fault.
  using Toucher = std::uint32_t;
  static constexpr Toucher kNobody = 0;

  // A mapping that is larger by this much than all the resident memory is mostly empty. It is scanned only around the
  // faults in it.
  static constexpr std::uint64_t kLargestGap = std::uint64_t{4} << 30;

  explicit PageLedger(PageMap& map) : map_(map), page_size_(map.page_size()) {}

  [[nodiscard]] std::size_t page_size() const { return page_size_; }

  // `was_mapped` is as in `PageFault`. Returns whether the page is now that toucher's.
  bool touch(Address address, bool was_mapped, Toucher toucher);

  // A scan takes two steps, so that the caller may drop one that it does not trust. Faults from before `read` must have
  // been given to `touch` by then. `resident` is the process's resident memory, in bytes.
  Read<void> read(std::uint64_t resident);
  void apply();

  // The bytes that are new and still there, indexed by toucher. `growth` is the rise of the resident memory since the
  // first scan, which bounds the pages that are in doubt. Whatever of it no page explains goes to `kNobody`.
  [[nodiscard]] std::vector<double> bytes_by_toucher(std::size_t touchers, double growth) const;

  // Indexed by toucher: whether it has any page.
  [[nodiscard]] std::vector<bool> touchers_in_use(std::size_t touchers) const;

 private:
  static constexpr std::size_t kPagesInChunk = 512;  // One transparent huge page.

  // In rising order of doubt.
  enum class Status : std::uint8_t {
    Absent,
    Old,        // Resident at the first scan, and not copied since.
    OldShared,  // The same, and a write would copy it.
    Copied,     // Or freed and touched again. It is new, though the resident memory has not risen by it.
    Kept,       // A scan has seen it as ours alone.
    Moved,      // The same, without a fault nearby. `mremap` brings old pages to new addresses too.
    Touched,    // No scan has seen it as ours alone: it may be freed again, or be the page of zeros.
  };

  struct Chunk {
    std::array<Toucher, kPagesInChunk> touchers{};
    std::array<Status, kPagesInChunk> statuses{};
    std::array<bool, kPagesInChunk> was_old{};
    std::array<PageMap::State, kPagesInChunk> scanned{};
    bool has_new_fault = false;  // Since the last scan.
  };

  [[nodiscard]] Address chunk_size() const { return kPagesInChunk * page_size_; }
  Read<void> read_range(Address start, Address end);
  void apply_to(Chunk& chunk) const;
  void lend_touchers();

  PageMap& map_;
  std::size_t page_size_;
  std::map<Address, Chunk> chunks_;  // By their start.
  std::pair<Address, Chunk*> last_touched_{0, nullptr};
  bool has_baseline_ = false;
};

}  // namespace pystack
