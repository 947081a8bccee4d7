#pragma once

#include <vector>

#include "base/result.h"
#include "python/layout/layout.h"
#include "target/mirror.h"

namespace pystack::python {

// The list of `_PyStackChunk` from `PyThreadState.datastack_chunk`, in which a thread's ordinary frames lie end to end,
// outermost first.
class DataStack {
 public:
  static constexpr std::size_t kMaxChunks = 1 << 16;

  Read<void> read(const Layout& layout, Mirror& memory, Address newest_chunk);

  // The address of the first frame, or null if there is no chunk. Each greenlet has a data stack of its own, so a
  // switch changes it.
  [[nodiscard]] Address root() const { return chunks_.empty() ? 0 : chunks_.back().begin; }

  // Where the next frame would begin after a frame that ends at `end`, or `root()` if `end` is null. Null if no chunk
  // has room for a frame there.
  [[nodiscard]] Address place_after(Address end) const;

  [[nodiscard]] bool contains(Address address) const;

 private:
  struct Chunk {
    Address begin;
    Address end;  // The end of its frames. In the newest chunk, the last address at which a frame can begin.
  };

  std::vector<Chunk> chunks_;  // Newest first.
  mutable std::size_t hint_ = 0;
};

}  // namespace pystack::python
