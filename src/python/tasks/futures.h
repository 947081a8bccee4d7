#pragma once

#include <vector>

#include "python/inspect/read_set.h"
#include "python/inspect/variables.h"

namespace pystack::python {

// How a task depends on one that it awaits, weakest first.
enum class Dependency : std::uint8_t {
  Deferred,  // It will await that task, as a `TaskGroup` does, but is not blocked on it now.
  AnyOf,     // It waits for the first of several tasks.
  Timed,     // It waits for that task or for a time-out.
  Blocking,  // It cannot go on until that task is done.
};

// Reads asyncio's futures and tasks: `FutureObj` and `TaskObj` of `_asynciomodule.c`, or the classes written in Python.
// It caches what it learns about types, by their addresses.
//
// A busy event loop frees its callbacks and creates similar ones at the same addresses. So an unchanged pointer does
// not show that its object is unchanged, and every word that is read on the way to a successor goes into the `ReadSet`.
class Futures {
 public:
  struct Future {
    bool is_task = false;
    bool is_pending = false;
    Address end = 0;  // The address after its `FutureObj`. Null for a future written in Python.
  };

  // An object that one of a future's done callbacks completes or wakes.
  struct Successor {
    Address address;  // Another future, a queue or, if the dependency is Deferred, a task.
    Dependency dependency;
    bool cancels = false;   // Cancelling the successor cancels the future.
    bool is_woken = false;  // It is a task, and the callback is its `task_wakeup`.
  };

  Futures(const Variables& variables, ReadSet& read_set)
      : variables_(variables), objects_(variables.objects()), layout_(objects_.layout()), read_set_(read_set) {}

  // Nothing if the object is not a future.
  std::optional<Future> read(Address object);

  [[nodiscard]] Address loop_of(Address object, const Future& future) const;

  // Decodes the done callbacks that `gather`, `wait`, `shield` and the like have added to the future, and then those of
  // the futures to which these lead.
  std::vector<Successor> successors_of(Address object, const Future& future);

  // The tasks in a `fut_awaited_by` that is a set.
  std::vector<Address> awaiters_in(Address set);

  // Forgets the callbacks that `successors_of` has decoded, and resets the count for the limit on links.
  void begin_round();

  // Only a limited number of the reads for each task go into the `ReadSet`, because any number of tasks may point to
  // one long list of callbacks.
  void begin_task() { first_read_ = read_set_.size(); }

  // Whether this round has left out links because of their number.
  [[nodiscard]] bool is_cut() const { return is_cut_; }

  // The `concurrent.futures.Future` that the future wraps, as after `run_in_executor`. Else null.
  Address source_of(Address object, const Future& future);

  // The inverse: the future that wraps this `concurrent.futures.Future`. Else null.
  Address wrapper_of(Address source);

  // For the future that `run_coroutine_threadsafe` has returned: its task, once the loop has created that. Else null.
  Address task_behind(Address future);

  // Until then: the future whose task this `asyncio.Handle` will create. Else null.
  Address future_scheduled_by(Address handle);

  // A task's outermost coroutine, and its `contextvars.Context`.
  [[nodiscard]] Address coroutine_of(Address task, const Future& future) const;
  [[nodiscard]] Address context_of(Address task, const Future& future) const;

 private:
  struct Class {
    bool is_future = false;
    bool is_task = false;
    Address size = 0;
  };

  enum class Callable : std::uint8_t { Other, Function, Wakeup, Builtin, Method, Partial };

  // The successors of a callback, and the range of the `ReadSet` with the first reads that led to them.
  struct Decoded {
    std::vector<Successor> successors;
    std::size_t first_read = 0, end_read = 0;
  };

  Class class_of(Address object);
  Callable callable_of(Address object);
  [[nodiscard]] bool tracks_reads() const;
  Address tracked_read(Address object, Field<Address> field);
  Address follow(Address instance, std::string_view path);
  bool take_links(std::uint64_t count);
  std::vector<Address> callbacks_of(Address object, const Future& future);
  CodeCache::Pointer asyncio_code_of(Address function);
  std::vector<Successor> direct_successors(Address callback);
  Address closed_over(Address function, CachedCode& code, std::string_view name);
  Address closed_over_by_callback(Address future, std::string_view callback_name, std::string_view variable);
  std::vector<Successor> of_closure(Address function, CachedCode& code);
  std::vector<Successor> all_successors(Address callback, int depth);

  const Variables& variables_;
  const Objects& objects_;
  const Layout& layout_;
  ReadSet& read_set_;
  IntegerMap<Class> classes_;
  IntegerMap<Callable> callables_;  // By type.
  IntegerMap<Decoded> decoded_;     // By callback: thousands of tasks may share one.
  std::size_t first_read_ = 0;      // Where the present task's reads begin in the `ReadSet`.
  std::uint64_t links_ = 0;
  bool is_cut_ = false;
};

}  // namespace pystack::python
