#pragma once

#include <bitset>
#include <chrono>
#include <deque>
#include <vector>

#include "python/heap/holder_tree.h"

namespace pystack::python {

// Counts each object that some roots lead to, once, breadth first.
//
// References are gathered in batches and read in the order of their addresses, so that a page of the target serves all
// the objects on it. Only objects that have references of their own wait in a queue.
class ObjectWalk final : private ObjectReader::Visitor {
 public:
  using Path = HolderTree::Path;

  ObjectWalk(const Objects& objects, HeapTypes& types, HolderTree& tree, Census& census)
      : reader_(objects, types), tree_(tree), census_(census) {}

  // If it `is_guess`, an object that is not there does not count as missed.
  void add_root(Address object, Path path, bool is_guess = false);

  // Follows all references, except those of generators and frames: a task's own locals are the better path to those.
  void run();

  // From now on those are followed too.
  void include_frames();

 private:
  struct Entry {
    std::uint32_t low;  // Of its address. Two halves keep the size at 12 bytes.
    std::uint32_t high;
    std::uint32_t path : 31;
    std::uint32_t is_guess : 1;

    Entry(Address object, Path of, bool guess)
        : low(static_cast<std::uint32_t>(object)),
          high(static_cast<std::uint32_t>(object >> 32)),
          path(of & INT32_MAX),
          is_guess(guess ? 1 : 0) {}
    [[nodiscard]] Address object() const { return pair_key(high, low); }
  };

  // No two objects begin within the same 16 bytes.
  static constexpr std::size_t kGranule = 16;
  static constexpr std::size_t kGranulesInBlock = 1 << 10;
  using Block = std::bitset<kGranulesInBlock>;

  bool visit(const Reference& reference) override;
  [[nodiscard]] bool is_counted(Address object);
  HeapType* count(const Entry& entry);
  void count_batch();
  void expand(const Entry& entry);
  void take_one_step();

  ObjectReader reader_;
  HolderTree& tree_;
  Census& census_;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::now() + kTimeForCensus;
  std::uint64_t references_ = 0;

  std::deque<Block> blocks_;
  IntegerMap<Block*> block_at_;
  std::pair<Address, Block*> last_block_{0, nullptr};

  std::vector<Entry> batch_;
  std::deque<Entry> queue_;
  std::deque<Entry> frames_;
  bool includes_frames_ = false;
  Path expanded_ = 0;  // The path of the object whose references are being visited.
};

}  // namespace pystack::python
