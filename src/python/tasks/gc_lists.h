#pragma once

#include <functional>
#include <vector>

#include "base/cycle_guard.h"
#include "python/objects/objects.h"

namespace pystack::python {

// Walks the objects that the garbage collector tracks. Each generation in `GCState` is a circular list through the
// `PyGC_Head` that precedes each object. The target may change the lists meanwhile, so a visited object may be freed.
class GcLists {
 public:
  static constexpr std::size_t kMaxObjects = 64 << 20;  // In one list.

  using Visit = std::function<void(Address object)>;

  explicit GcLists(const Objects& objects) : objects_(objects) {}

  // Begins a walk over all objects, which `continue_walk` carries out. `state` is the address of the `GCState`.
  void begin_walk(Address state);

  // Visits at most `count` more objects, some perhaps for the second time.
  void continue_walk(std::size_t count, const Visit& visit);

  [[nodiscard]] bool is_walking() const { return list_ < heads_.size(); }

  // Whether the walk gave up on a list that kept breaking or was too long.
  [[nodiscard]] bool is_incomplete() const { return is_incomplete_; }

  // Visits the objects that have joined a list since the last call, and a few older ones. It can miss some after a
  // burst of allocations or a collection, so it does not replace the full walk.
  void visit_newest(const Visit& visit);

  // Makes the next `visit_newest` go as far back as it may.
  void forget_newest() { seen_before_.clear(); }

 private:
  [[nodiscard]] Address next_of(Address node) const;
  [[nodiscard]] Address previous_of(Address node) const;
  [[nodiscard]] bool is_head(Address node) const;
  void begin_list(std::size_t list);
  void give_up_list();
  void go_back();

  const Objects& objects_;
  std::vector<Address> heads_;  // In rising order, which puts the young generations first.

  // Where the full walk stands.
  std::size_t list_ = 0;
  Address node_ = 0;
  std::size_t position_ = 0;  // Of `node_` in its list.
  std::size_t steps_ = 0;     // In this list, with those that were repeated.
  int breaks_ = 0;
  CycleGuard guard_;
  std::vector<Address> checkpoints_;  // Nodes at regular distances, from which to go on when the list breaks.
  bool is_incomplete_ = false;

  IntegerMap<Address> seen_before_;  // The `_gc_prev` of each node that `visit_newest` has passed.
};

}  // namespace pystack::python
