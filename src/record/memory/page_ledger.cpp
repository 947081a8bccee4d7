#include "record/memory/page_ledger.h"

#include <algorithm>
#include <numeric>

namespace pystack {

using PageState = PageMap::State;

// A fault on a page that is mapped copies it only if it was shared. Others follow a fork whose child has gone, or are
// the kernel's own means to find out which CPU uses a page.
bool PageLedger::touch(Address address, bool was_mapped, Toucher toucher) {
  const Address start = address & ~(chunk_size() - 1);
  if (last_touched_.second == nullptr || last_touched_.first != start) last_touched_ = {start, &chunks_[start]};
  Chunk& chunk = *last_touched_.second;
  const std::size_t page = (address - start) / page_size_;
  Status& status = chunk.statuses[page];
  const bool was_shared =
      status == Status::OldShared || (status == Status::Touched && chunk.scanned[page] == PageState::Shared);
  if (was_mapped && !was_shared) return false;
  status = was_mapped && status == Status::OldShared ? Status::Copied : Status::Touched;
  chunk.touchers[page] = toucher;
  chunk.has_new_fault = chunk.has_new_fault || !was_mapped;
  return true;
}

Read<void> PageLedger::read_range(Address start, Address end) {
  std::array<PageState, kPagesInChunk> buffer{};
  while (start < end) {
    const Address chunk_start = start & ~(chunk_size() - 1);
    const std::size_t first = (start - chunk_start) / page_size_;
    const std::span states =
        std::span(buffer).first(std::min<Address>((end - start) / page_size_, kPagesInChunk - first));
    if (states.empty()) break;
    TRY(map_.read(start, states));
    if (std::ranges::any_of(states, [](PageState state) { return state != PageState::Absent; }))
      std::ranges::copy(states, &chunks_[chunk_start].scanned[first]);
    start += states.size() * page_size_;
  }
  return {};
}

Read<void> PageLedger::read(std::uint64_t resident) {
  TRY_SET(const std::vector<PageMap::Range> ranges, map_.ranges());
  for (auto& [start, chunk] : chunks_) chunk.scanned.fill(PageState::Absent);
  for (const auto& [start, end] : ranges) {
    if (end - start <= resident + kLargestGap) {
      TRY(read_range(start, end));
      continue;
    }
    for (auto next = chunks_.lower_bound(start & ~(chunk_size() - 1)); next != chunks_.end() && next->first < end;
         ++next)
      TRY(read_range(std::max(start, next->first), std::min(end, next->first + chunk_size())));
  }
  return {};
}

void PageLedger::apply_to(Chunk& chunk) const {
  for (std::size_t page = 0; page < kPagesInChunk; ++page) {
    Status& status = chunk.statuses[page];
    const bool is_exclusive = chunk.scanned[page] == PageState::Exclusive;
    if (chunk.scanned[page] == PageState::Absent) {
      status = Status::Absent;
      chunk.touchers[page] = kNobody;
      chunk.was_old[page] = false;
    } else if (!has_baseline_ || status == Status::Old || status == Status::OldShared) {
      status = is_exclusive ? Status::Old : Status::OldShared;
      chunk.was_old[page] = true;
    } else if (status == Status::Absent) {
      // One fault brings in a whole huge page.
      status = !is_exclusive ? Status::Touched : chunk.has_new_fault ? Status::Kept : Status::Moved;
    } else if (status == Status::Touched && is_exclusive) {
      status = chunk.was_old[page] ? Status::Copied : Status::Kept;
    }
  }
  chunk.has_new_fault = false;
}

// A new page has no fault of its own if it is part of a huge page, or if the kernel has filled or moved it. It is then
// most likely of the same block as the new page just before it, or else just after it.
void PageLedger::lend_touchers() {
  const auto lend = [&](const auto& begin, const auto& end, bool is_backwards) {
    Toucher neighbour = kNobody;
    Address expected = 0;
    for (auto entry = begin; entry != end; ++entry) {
      auto& [start, chunk] = *entry;
      if (start != expected) neighbour = kNobody;
      expected = is_backwards ? start - chunk_size() : start + chunk_size();
      for (std::size_t step = 0; step < kPagesInChunk; ++step) {
        const std::size_t page = is_backwards ? kPagesInChunk - 1 - step : step;
        Toucher& toucher = chunk.touchers[page];
        if (toucher == kNobody && chunk.statuses[page] >= Status::Kept) toucher = neighbour;
        neighbour = toucher;
      }
    }
  };
  lend(chunks_.begin(), chunks_.end(), false);
  lend(chunks_.rbegin(), chunks_.rend(), true);
}

void PageLedger::apply() {
  for (auto& [start, chunk] : chunks_) apply_to(chunk);
  std::erase_if(chunks_, [](const auto& entry) {
    return std::ranges::all_of(entry.second.statuses, [](Status status) { return status == Status::Absent; });
  });
  last_touched_ = {0, nullptr};
  has_baseline_ = true;
  lend_touchers();
}

std::vector<double> PageLedger::bytes_by_toucher(std::size_t touchers, double growth) const {
  std::vector<double> bytes(touchers);
  for (const Status status : {Status::Copied, Status::Kept, Status::Moved, Status::Touched}) {
    std::vector<double> own(touchers);
    for (const auto& [start, chunk] : chunks_) {
      for (std::size_t page = 0; page < kPagesInChunk; ++page) {
        if (chunk.statuses[page] == status) own[chunk.touchers[page]] += static_cast<double>(page_size_);
      }
    }
    const double sum = std::accumulate(own.begin(), own.end(), 0.0);
    if (sum == 0) continue;
    const double share = status <= Status::Kept ? 1 : std::clamp(growth / sum, 0.0, 1.0);
    for (std::size_t toucher = 0; toucher < touchers; ++toucher) bytes[toucher] += share * own[toucher];
    if (status != Status::Copied) growth -= share * sum;
  }
  bytes[kNobody] += std::max(growth, 0.0);
  return bytes;
}

std::vector<bool> PageLedger::touchers_in_use(std::size_t touchers) const {
  std::vector<bool> in_use(touchers);
  for (const auto& [start, chunk] : chunks_) {
    for (const Toucher toucher : chunk.touchers) in_use[toucher] = true;
  }
  return in_use;
}

}  // namespace pystack
