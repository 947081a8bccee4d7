#include "python/stack/data_stack.h"

#include <algorithm>

#include "base/cycle_guard.h"

namespace pystack::python {

Read<void> DataStack::read(const Layout& layout, Mirror& memory, Address newest_chunk) {
  chunks_.clear();
  CycleGuard guard;
  for (Address chunk = newest_chunk; chunk != 0;) {
    if (guard.has_looped(chunk)) return fail(Fault::Malformed);
    if (chunks_.size() == kMaxChunks) return fail(Fault::TooLarge);
    TRY_SET(const Address previous, get(memory, chunk, layout.chunk.previous));
    TRY_SET(const std::uint64_t size, get(memory, chunk, layout.chunk.size));
    TRY_SET(const std::uint64_t top, get(memory, chunk, layout.chunk.top));
    if (size < kPage) return fail(Fault::Malformed);
    const Address data = chunk + layout.chunk.data;
    // `push_chunk` skips the first word of the root chunk, so that no return ever frees that chunk. `_PyStackChunk.top`
    // is valid only in a chunk that is not the newest.
    chunks_.push_back({previous == 0 ? data + kWord : data,
                       chunks_.empty() ? chunk + size - layout.frame.header_size : data + kWord * top});
    chunk = previous;
  }
  return {};
}

Address DataStack::place_after(Address end) const {
  if (end == 0) end = root();
  const auto reaches = [&](const Chunk& chunk) { return chunk.begin <= end && end <= chunk.end; };
  if (hint_ >= chunks_.size() || !reaches(chunks_[hint_])) {
    hint_ = static_cast<std::size_t>(std::find_if(chunks_.begin(), chunks_.end(), reaches) - chunks_.begin());
    if (hint_ == chunks_.size()) return 0;
  }
  if (end < chunks_[hint_].end) return end;
  return hint_ == 0 ? 0 : chunks_[--hint_].begin;
}

bool DataStack::contains(Address address) const {
  return std::any_of(chunks_.begin(), chunks_.end(),
                     [&](const Chunk& chunk) { return chunk.begin <= address && address <= chunk.end; });
}

}  // namespace pystack::python
