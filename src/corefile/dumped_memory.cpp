#include "corefile/dumped_memory.h"

#include <algorithm>
#include <limits>

#include "corefile/elf_parts.h"

namespace pystack::corefile {

DumpedMemory::DumpedMemory(InputFile file, std::vector<Segment> segments)
    : file_(std::move(file)), segments_(std::move(segments)) {
  std::erase_if(segments_, [](const Segment& segment) { return segment.start == segment.end; });
  std::sort(segments_.begin(), segments_.end(), [](const Segment& a, const Segment& b) { return a.start < b.start; });
}

DumpedMemory::Extent DumpedMemory::extent_at(Address address) const {
  const auto next = std::upper_bound(segments_.begin(), segments_.end(), address,
                                     [](Address wanted, const Segment& segment) { return wanted < segment.start; });
  // The kernel lists every mapping. gdb lists only those that it dumps.
  if (next == segments_.begin() || address >= next[-1].end) {
    return {(next == segments_.end() ? std::numeric_limits<Address>::max() : next->start) - address, {}, false};
  }
  const Segment& segment = next[-1];
  const std::uint64_t skipped = address - segment.start;
  if (skipped >= segment.dumped) return {segment.end - address, {}, segment.writable};
  return {segment.dumped - skipped, segment.offset + skipped, segment.writable};
}

bool DumpedMemory::read(Address address, std::span<std::byte> into) const {
  const Extent extent = extent_at(address);
  return extent.offset && extent.size >= into.size() && file_.read(*extent.offset, into);
}

std::optional<Address> DumpedMemory::word(Address address) const {
  Address value = 0;
  return read(address, bytes_of(value)) ? std::optional(value) : std::nullopt;
}

std::string DumpedMemory::text(Address address, std::size_t max_size) const {
  std::vector<std::byte> bytes(std::min<std::uint64_t>(max_size, extent_at(address).size));
  return !bytes.empty() && read(address, bytes) ? std::string(text_in(bytes)) : "";
}

}  // namespace pystack::corefile
