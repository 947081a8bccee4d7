#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "python/code/code_cache.h"
#include "python/runtime/thread.h"
#include "python/runtime/thread_names.h"
#include "target/host.h"
#include "target/mirror.h"

namespace pystack::python {

class Greenlets;
class TaskReader;

// One interpreter of the target, and the stacks of its threads.
//
// A thread's Python stack changes only while it has the GIL. The GIL is copied after the threads in every batch, and
// its count of switches tells which of them may have run since they were copied. The others are not read again.
// Where it cannot tell, or there is no GIL, each thread's `IdleTracker` may.
class Interpreter {
 public:
  static constexpr std::size_t kMaxThreads = 1 << 17;

  struct Member {
    std::unique_ptr<Thread> thread;
    std::uint64_t copied_in = 0;  // The era of its last copy; 0 if it may have run since.
    bool staged = false;          // It has been copied for this sample.
    bool copied_leniently = false;
    bool spared = false;  // At some instant of this sample, it had not run since its last copy.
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

  // The address of its GIL, which others may share, and that of its garbage collector's state.
  [[nodiscard]] Address gil() const { return gil_; }
  [[nodiscard]] Address collector() const {
    return (objects_.layout().collector.in_runtime ? runtime_ : address_) + objects_.layout().collector.offset;
  }

  // Rises whenever the GIL passes from one thread to another.
  [[nodiscard]] std::uint64_t gil_switches() const { return header_.switches; }

  // Whether the list of threads broke off, so that some may be missing.
  [[nodiscard]] bool lacks_threads() const { return lacks_threads_; }

  [[nodiscard]] bool holds_gil(const Thread& thread) const { return header_.holder == thread.address(); }
  [[nodiscard]] bool is_gil_held_against(const Thread& thread) const {
    return header_.holder != 0 && !holds_gil(thread);
  }

  // Whether it holds the GIL or, where there is none, is attached.
  [[nodiscard]] bool runs_python(const Thread& thread) const {
    return header_.gil_enabled ? holds_gil(thread) : thread.state().attached;
  }

  // One sample is `stage`, the batch's read, and `sample`, which may read more. `paused` holds the ids of
  // threads that are stopped. Fails with Unmapped or Malformed if the interpreter is gone, even if another has its
  // address.
  void stage(Batch& batch, Instant now);
  Read<void> sample(Batch& batch, std::span<const Pid> paused);

  // Brings only `runs_python` up to date, after `stage` and the batch's read.
  Read<void> glance();

  // Has the next sample walk the list of threads, and so drop those that have ended.
  void distrust_list() { list_is_doubtful_ = true; }

 private:
  struct Header {
    Address next = 0;
    Address threads = 0;
    Address holder = 0;  // Null while the GIL is free, or off.
    Address last_holder = 0;
    Address collecting_frame = 0;
    std::int64_t id = 0;
    std::uint64_t next_thread_id = 0;
    std::uint32_t switches = 0;
    std::uint64_t code_generation = 0;
    bool gil_enabled = false;
    bool counts_all_switches = false;
  };

  [[nodiscard]] bool is_stale(const Member& member) const { return member.copied_in != era_; }
  static bool has_slept(const Member& member) {
    return member.copied_in != 0 && member.thread->idle_tracker().has_slept();
  }
  static bool spare(Member& member);
  void stage(Batch& batch, Member& member) const;
  void stage_header(Batch& batch);
  Read<Header> read_header();
  Read<void> read_gil(Header& header);
  Read<void> absorb_header();
  void mark_stale(Address thread);
  Read<void> copy_stale_threads(Batch& batch);
  bool staged_states_fit_list();
  bool walk_list();
  Read<bool> copy_again(Batch& batch, Member& member);
  Read<void> walk_stack(Batch& batch, Member& member, bool paused);
  Read<void> read_stack(Batch& batch, Member& member, bool paused);
  void update_idle_tracker(Thread& thread, StackId before) const;

  Address runtime_;
  Address address_;
  const Objects& objects_;
  StackTable& stacks_;
  Mirror memory_;
  CodeCache codes_;
  ThreadNames names_;
  std::unique_ptr<TaskReader> tasks_;
  std::unique_ptr<Greenlets> greenlets_;
  Address gil_ = 0;
  Header header_;

  std::vector<Member> members_;  // In the order of the target's list: newest first.
  IntegerMap<std::size_t> member_at_;
  std::uint64_t era_ = 1;  // Ends when any thread may have run.
  std::size_t audited_ = 0;
  Instant lenient_until_;
  bool list_is_doubtful_ = true;
  bool lacks_threads_ = false;
};

}  // namespace pystack::python
