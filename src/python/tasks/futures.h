#pragma once

#include <vector>

#include "python/inspect/read_set.h"
#include "python/inspect/variables.h"

namespace pystack::python {

// How a task depends on one that it awaits, weakest first.
enum class Bond : std::uint8_t {
  Linked,  // It will await it, but does something else now.
  Either,  // It waits for that one or for another.
  Timed,   // It waits for that one, or for a time-out.
  Firm,
};

// Reads asyncio's futures, which tasks are too, whether written in C or in Python. It remembers types.
//
// A busy loop frees its callbacks and makes their likes at the same addresses. So a pointer that has not changed says
// little of what it points to, and each word that is read on the way to a successor is a witness.
class Futures {
 public:
  struct Future {
    bool is_task = false;
    bool is_pending = false;
    Address end = 0;  // Of the members that C gives every future. Null for one written in Python.
  };

  // What goes on when a future is done.
  struct Successor {
    Address address;  // Of another future, of a queue or, if the bond is Linked, of a task.
    Bond bond;
    bool cancels = false;   // To cancel it is to cancel the future before it.
    bool is_woken = false;  // It is a task that waits there.
  };

  Futures(const Variables& variables, ReadSet& read_set)
      : variables_(variables), objects_(variables.objects()), layout_(objects_.layout()), read_set_(read_set) {}

  // Nothing for any other object.
  std::optional<Future> read(Address object);

  [[nodiscard]] Address loop_of(Address object, const Future& future) const;

  // What `gather`, `wait`, `shield` and their like have hung on it, and on those in turn.
  std::vector<Successor> successors_of(Address object, const Future& future);

  // The tasks in a set of awaiters that the interpreter keeps.
  std::vector<Address> awaiters_in(Address set);

  // Until the next round, `successors_of` remembers what it has found for each callback, and both count their links.
  void begin_round();

  // Each task gets only so many witnesses from here, since any number of them may claim one long list of callbacks.
  void begin_task() { first_read_ = read_set_.size(); }

  // Whether this round has left out links because of their number.
  [[nodiscard]] bool is_cut() const { return is_cut_; }

  // The `concurrent.futures.Future` that it stands for, as after `run_in_executor`. Else null.
  Address source_of(Address object, const Future& future);

 private:
  struct Class {
    bool is_future = false;
    bool is_task = false;
    Address size = 0;
  };

  enum class Callable : std::uint8_t { Other, Function, Wakeup, Builtin, Method, Partial };

  // What a callback leads to, and the first of the witnesses to that.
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
  std::vector<Successor> of_closure(Address function, CachedCode& code);
  std::vector<Successor> all_successors(Address callback, int depth);

  const Variables& variables_;
  const Objects& objects_;
  const Layout& layout_;
  ReadSet& read_set_;
  IntegerMap<Class> classes_;
  IntegerMap<Callable> callables_;  // By type.
  IntegerMap<Decoded> decoded_;     // By callback: thousands of tasks may share one.
  std::size_t first_read_ = 0;      // Of the present task.
  std::uint64_t links_ = 0;
  bool is_cut_ = false;
};

}  // namespace pystack::python
