#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/integer_map.h"
#include "target/target.h"

namespace pystack::python {

// A word of the target's memory, with the value that it had when it was read.
struct SeenWord {
  Address address = 0;
  Address value = 0;
};

// Checks with one vectored read whether scattered words still have their values. A read costs mostly by its number of
// ranges, so the words of one page share a range. The buffers are reused from batch to batch.
class WordBatch {
 public:
  void clear();

  // Gives the position of the first of these words in the batch, for `is_unchanged`.
  std::size_t add(std::span<const SeenWord> words);

  // The words that are added next share no range with the earlier ones, and so are copied after all of them.
  void add_barrier() { barrier_ = ranges_.size(); }

  void read(Target& target);

  // After `read`. A word that could not be read counts as null, as in `Objects::word`.
  [[nodiscard]] bool is_unchanged(std::size_t position, std::span<const SeenWord> words) const;

 private:
  struct Range {
    Address first = 0;
    Address last = 0;  // The address of its last word.
  };

  std::size_t range_for(Address address);

  std::vector<Range> ranges_;
  std::size_t barrier_ = 0;  // The first range that may still grow.
  IntegerMap<std::size_t> range_of_page_;
  std::vector<std::size_t> range_of_word_;
  std::vector<ReadRequest> requests_;  // One for each range.
  std::vector<std::byte> bytes_;
};

}  // namespace pystack::python
