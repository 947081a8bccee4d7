#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "python/code/code_cache.h"
#include "python/runtime/collector_tracker.h"
#include "python/runtime/thread.h"
#include "python/runtime/thread_names.h"
#include "target/host.h"
#include "target/mirror.h"

namespace pystack::python {

class Greenlets;
class InspectorCache;
struct Inspector;
class TaskReader;

// One `PyInterpreterState` of the target, and the stacks of its threads.
//
// A thread's Python stack changes only while the thread holds the GIL. Every batch copies the `_gil_runtime_state`
// after the threads, and its `switch_number` and `last_holder` tell which threads may have run since their last copy.
// Only those are copied again. Where several switches or the lack of a GIL leave that open, each thread's
// `IdleTracker` may still show that it has not run.
class Interpreter {
 public:
  static constexpr std::size_t kMaxThreads = 1 << 17;

  struct Member {
    std::unique_ptr<Thread> thread;
    std::uint64_t copy_epoch = 0;     // The `epoch_` of the thread's last copy. 0 if it may have run since.
    bool is_in_batch = false;         // The thread has been copied for this sample.
    bool has_unchecked_code = false;  // That copy came without the check of its code objects. See `read_stack`.
    bool is_skipped = false;          // At some instant of this sample, the thread had not run since its last copy.
  };

  Interpreter(Address runtime, Address address, const Objects& objects, StackTable& stacks);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter();

  [[nodiscard]] Address address() const { return address_; }
  [[nodiscard]] Address next() const { return header_.next; }
  [[nodiscard]] std::int64_t id() const { return header_.id; }
  [[nodiscard]] const std::vector<Member>& members() const { return members_; }
  [[nodiscard]] ThreadNames& names() { return names_; }
  [[nodiscard]] const Objects& objects() const { return objects_; }
  [[nodiscard]] CodeCache& codes() { return codes_; }
  [[nodiscard]] TaskReader& tasks() { return *tasks_; }
  [[nodiscard]] Greenlets& greenlets() { return *greenlets_; }

  // For a few looks at objects after each sample. It is valid until the next sample.
  [[nodiscard]] Inspector& inspector();

  // The thread whose `PyThreadState` is at that address, and the one that initialized the interpreter. Or null.
  [[nodiscard]] Thread* find_thread(Address state) const;
  [[nodiscard]] Thread* first_thread() const;

  // The addresses of the `_gil_runtime_state` and the `_gc_runtime_state`. Other interpreters may share either.
  [[nodiscard]] Address gil() const { return gil_; }
  [[nodiscard]] Address collector() const {
    return (objects_.layout().collector.in_runtime ? runtime_ : address_) + objects_.layout().collector.offset;
  }

  // Rises whenever the GIL passes from one thread to another.
  [[nodiscard]] std::uint64_t gil_switches() const { return header_.switches; }

  // False in a free-threaded build, unless that has enabled its GIL.
  [[nodiscard]] bool has_gil() const { return header_.gil_enabled; }

  // `PyInterpreterState.finalizing`. Always false before 3.12.
  [[nodiscard]] bool is_finalizing() const { return header_.is_finalizing; }

  // Whether a stack has the marker `<GC>`.
  [[nodiscard]] bool marks_collector() const { return collecting_thread_ != 0; }

  // Whether the list of threads broke off, so that some may be missing.
  [[nodiscard]] bool lacks_threads() const { return lacks_threads_; }

  // Null while the GIL is free or off, or if a thread of another interpreter holds it.
  [[nodiscard]] const Thread* gil_holder() const { return find_thread(header_.holder); }

  [[nodiscard]] bool holds_gil(const Thread& thread) const { return header_.holder == thread.address(); }
  [[nodiscard]] bool is_gil_held_against(const Thread& thread) const {
    return header_.holder != 0 && !holds_gil(thread);
  }

  // Whether the thread holds the GIL or, where there is no GIL, is attached.
  [[nodiscard]] bool runs_python(const Thread& thread) const {
    return header_.gil_enabled ? holds_gil(thread) : thread.state().attached;
  }

  // One sample is `add_to_batch`, the batch's read, and `sample`, which may read more. `paused` holds the ids of
  // threads that are stopped. Fails with Unmapped or Malformed if the interpreter is gone, even if another one has
  // taken its address.
  void add_to_batch(Batch& batch, Instant now);
  Read<void> sample(Batch& batch, std::span<const Pid> paused);

  // In place of `sample`: brings `runs_python` up to date, and leaves the stacks as they were.
  Read<void> refresh_running_threads();

  // Has the next sample walk the list of threads, and so drop those that have ended.
  void distrust_list() { must_walk_list_ = true; }

 private:
  // What every sample reads of the `PyInterpreterState`, its GIL and its garbage collector.
  struct Header {
    Address next = 0;
    Address threads = 0;
    Address holder = 0;  // Null while the GIL is free, or off.
    Address last_holder = 0;
    std::int64_t id = 0;
    std::uint64_t next_thread_id = 0;
    std::uint32_t switches = 0;
    std::uint64_t code_generation = 0;
    bool gil_enabled = false;
    bool counts_all_switches = false;  // No thread can run without a rise of `switches`, but for the last holder.
    bool is_finalizing = false;
    GcState gc;
  };

  [[nodiscard]] bool is_stale(const Member& member) const { return member.copy_epoch != epoch_; }
  static bool has_slept(const Member& member) {
    return member.copy_epoch != 0 && member.thread->idle_tracker().has_slept();
  }
  static bool skip_if_asleep(Member& member);
  void add_to_batch(Batch& batch, Member& member) const;
  void add_header_to_batch(Batch& batch);
  Read<Header> read_header();
  Read<void> read_gil(Header& header);
  Read<void> update_header();
  void mark_stale(Address thread);
  Read<void> copy_stale_threads(Batch& batch);
  bool copied_states_fit_list();
  bool walk_list();
  Read<bool> copy_again(Batch& batch, Member& member);
  Read<void> walk_stack(Batch& batch, Member& member, bool paused);
  Read<void> read_stack(Batch& batch, Member& member, bool paused);
  void update_idle_tracker(Thread& thread, StackId before) const;
  void mark_collector(const GcState& state, std::uint64_t gil_switches);

  Address runtime_;
  Address address_;
  const Objects& objects_;
  StackTable& stacks_;
  Mirror memory_;
  CodeCache codes_;
  ThreadNames names_;
  std::unique_ptr<TaskReader> tasks_;
  std::unique_ptr<Greenlets> greenlets_;
  std::unique_ptr<InspectorCache> inspector_;
  bool is_inspector_stale_ = true;
  CollectorTracker collector_tracker_{*this};
  Address collecting_thread_ = 0;  // The thread state whose stack has the marker `<GC>`.
  Address gil_ = 0;
  Header header_;

  std::vector<Member> members_;        // In the order of the target's list: newest first.
  IntegerMap<std::size_t> member_at_;  // The index in `members_`, by the address of the thread state.
  std::uint64_t epoch_ = 1;  // Rises when we cannot tell which threads have run, which makes every copy stale.
  std::size_t next_forced_copy_ = 0;
  Instant skip_code_checks_until_;
  bool must_walk_list_ = true;
  bool lacks_threads_ = false;
};

}  // namespace pystack::python
