#pragma once

#include <vector>

#include "python/runtime/interpreter.h"
#include "python/tasks/task.h"

namespace pystack::python {

// The suspended greenlets of one interpreter. Nothing lists them but the garbage collector, among all other objects.
class Greenlets {
 public:
  static constexpr std::size_t kMaxObjects = 64 << 20;

  explicit Greenlets(Interpreter& interpreter)
      : interpreter_(interpreter), objects_(interpreter.objects()), variables_(objects_, interpreter.codes()) {}

  // Looks for them anew. Where `greenlet` is imported, it takes time in proportion to the heap.
  void search();

  // Appends those that the last search found, and that are suspended now.
  void add_to(TaskList& list) const;

 private:
  bool search_list(Address head, IntegerMap<bool>& is_greenlet);
  [[nodiscard]] Address top_frame_of(Address greenlet, ReadSet& read_set) const;
  [[nodiscard]] bool read_frames(Address top, Task& task, ReadSet& read_set) const;
  [[nodiscard]] const Thread* thread_of(Address greenlet) const;

  const Interpreter& interpreter_;
  const Objects& objects_;
  Variables variables_;
  std::vector<Address> found_;
  const char* warning_ = nullptr;
};

}  // namespace pystack::python
