#pragma once

#include <vector>

#include "base/result.h"
#include "python/layout/layout.h"
#include "target/mirror.h"

namespace pystack::python {

// The chunks in which one thread's ordinary frames lie end to end, outermost first.
class DataStack {
 public:
  static constexpr std::size_t kMaxChunks = 1 << 16;

  Read<void> read(const Layout& layout, Mirror& memory, Address newest_chunk);

  // Differs between greenlets, each of which has a data stack of its own. Null if there is no chunk.
  [[nodiscard]] Address root() const { return chunks_.empty() ? 0 : chunks_.back().begin; }

  // Where the frame that follows one ending at `end` would begin; the first frame's place for null. Null if there
  // is no room for one.
  [[nodiscard]] Address place_after(Address end) const;

  [[nodiscard]] bool contains(Address address) const;

 private:
  struct Chunk {
    Address begin;
    Address end;  // Of its frames; for the newest chunk, the last place at which one can begin.
  };

  std::vector<Chunk> chunks_;  // Newest first.
  mutable std::size_t hint_ = 0;
};

}  // namespace pystack::python
