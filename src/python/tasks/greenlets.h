#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "python/runtime/interpreter.h"
#include "python/tasks/gc_lists.h"
#include "python/tasks/greenlet_reader.h"
#include "python/tasks/task.h"

namespace pystack::python {

// The greenlets of one interpreter.
//
// Nothing lists them but the garbage collector, among all other objects, so their addresses are kept from one search
// to the next. Most of them do not move between two ticks. So their stacks are kept too, and a stack is read again
// only when one of the words from which it was read has changed.
class Greenlets {
 public:
  explicit Greenlets(Interpreter& interpreter);

  // Begins a search of the heap or goes on with one, for at most `count` objects. True if the search is finished.
  // Where `greenlet` is imported, a whole search takes time in proportion to the heap.
  bool search(std::size_t count = std::numeric_limits<std::size_t>::max());

  // Brings `all` up to date, and adds the greenlets that were just created. It needs a fresh sample of the threads.
  void update();
  [[nodiscard]] std::span<const Greenlet> all() const { return greenlets_; }

  // Null if it is not known. Valid until the next sample of the threads.
  [[nodiscard]] const Thread* thread_of(const Greenlet& greenlet) const;

  // Why greenlets may be missing after the last search, or null.
  [[nodiscard]] const char* warning() const { return warning_; }

  // Appends those that `search` found and that are suspended now, with their names, waits and locks.
  void add_to(TaskList& list);

 private:
  using AfterRead = std::function<void(const Greenlet&)>;

  [[nodiscard]] std::optional<std::uint64_t> switch_stamp() const;
  void add_if_greenlet(Address object);
  void drop_freed();
  void index_threads();
  void find_changed(std::span<Greenlet> group);
  void read_pending(const AfterRead& after_read);
  [[nodiscard]] Task describe(const Greenlet& greenlet, Waits& waits) const;

  const Interpreter& interpreter_;
  PageCache memory_;
  Objects objects_;
  Variables variables_;
  GcLists gc_lists_;
  GreenletReader reader_;
  WordBatch batch_;

  std::vector<Greenlet> greenlets_;
  IntegerMap<bool> addresses_;         // Of `greenlets_`.
  IntegerMap<const Thread*> threads_;  // By `ident`.
  std::vector<Greenlet*> pending_;     // Those of the present group that have to be read.
  bool is_imported_ = false;
  const char* warning_ = nullptr;

  // The `switch_stamp` from before the last complete search, and from before the last complete update.
  std::optional<std::uint64_t> searched_at_, updated_at_;
  std::uint64_t updates_ = 0;
};

}  // namespace pystack::python
