#include "python/runtime/interpreter.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "python/tasks/greenlets.h"
#include "python/tasks/task_reader.h"

namespace pystack::python {
namespace {

using Checking = CodeCache::Checking;

// Copies of one thread, or walks of the list of threads, that one sample may take.
constexpr int kMaxCopies = 12;
constexpr int kMaxCopiesOfHeapFrames = 6;  // Each has many more ranges.
constexpr int kMaxListWalks = 3;

// Up to so many threads are copied for less than it costs to watch them.
constexpr std::size_t kFewThreads = 16;

// About the jitter of our timer, and the period of a rate of 10 kHz.
constexpr Duration kLeniency = std::chrono::microseconds(100);

// Whether two stacks differ at most in the line of their innermost frame.
bool same_calls(const StackTable& stacks, StackId a, StackId b) {
  const auto function_of = [&](StackId stack) { return stacks.frame(stacks.innermost(stack)).function; };
  return a == b || (a != kEmptyStack && b != kEmptyStack && stacks.caller(a) == stacks.caller(b) &&
                    function_of(a) == function_of(b));
}

}  // namespace

Interpreter::Interpreter(Address runtime, Address address, const Objects& objects, StackTable& stacks)
    : runtime_(runtime),
      address_(address),
      objects_(objects),
      stacks_(stacks),
      memory_(objects.memory()),
      codes_(objects, stacks),
      names_(objects, address),
      tasks_(std::make_unique<TaskReader>(*this)),
      greenlets_(std::make_unique<Greenlets>(*this)) {}

Interpreter::~Interpreter() = default;

// Whether the last copy of a stale thread may stand for this sample.
bool Interpreter::spare(Member& member) {
  if (!member.spared && has_slept(member)) {
    member.spared = true;
    member.thread->idle_tracker().note_spared();
  }
  return member.spared && member.copied_in != 0;
}

void Interpreter::stage(Batch& batch, Member& member) const {
  member.thread->idle_tracker().before_copy();
  batch.add(member.thread->memory());
  member.copied_in = era_;
  member.staged = true;
  member.copied_leniently = codes_.checking() == Checking::Lenient;
}

// Last in each batch, so that it vouches for what was copied before it.
void Interpreter::stage_header(Batch& batch) {
  codes_.stage(batch);
  batch.add(memory_);
}

void Interpreter::stage(Batch& batch, Instant now) {
  const bool lenient = now < lenient_until_ && !objects_.layout().interpreter.code_generation;
  codes_.set_checking(lenient ? Checking::Lenient : Checking::Strict);
  if (!lenient) lenient_until_ = now + kLeniency;
  // One thread in turn is not taken on its idle tracker's word, since C code may hand a thread state to another thread.
  if (++audited_ >= members_.size()) audited_ = 0;
  if (!members_.empty() && is_stale(members_[audited_])) members_[audited_].copied_in = 0;
  for (Member& member : members_) {
    member.staged = member.spared = false;
    // The GIL that is copied next vouches for it as for a new copy.
    if (is_stale(member) && spare(member)) member.copied_in = era_;
    if (is_stale(member)) stage(batch, member);
  }
  stage_header(batch);
}

Read<Interpreter::Header> Interpreter::read_header() {
  const Layout& layout = objects_.layout();
  Header header;
  TRY_SET(header.id, get(memory_, address_, layout.interpreter.id));
  TRY_SET(header.next, get(memory_, address_, layout.interpreter.next));
  TRY_SET(header.threads, get(memory_, address_, layout.interpreter.threads));
  TRY_SET(header.next_thread_id, get(memory_, address_, layout.interpreter.next_thread_id));
  TRY_SET(header.collecting_frame, get(memory_, address_, layout.interpreter.collecting_frame));
  if (get(memory_, address_, layout.interpreter.collecting).value_or(0) == 0) header.collecting_frame = 0;
  TRY_SET(header.code_generation, get(memory_, address_, layout.interpreter.code_generation));
  TRY_SET(const std::uint32_t freed_copies, get(memory_, address_, layout.interpreter.bytecode_generation));
  header.code_generation += freed_copies;
  TRY(read_gil(header));
  return header;
}

Read<void> Interpreter::read_gil(Header& header) {
  const Layout& layout = objects_.layout();
  const bool in_runtime = static_cast<bool>(layout.runtime.current_thread);
  if (gil_ == 0)
    gil_ = in_runtime ? runtime_ + layout.runtime.gil
                      : get(objects_.memory(), address_, layout.interpreter.gil).value_or(0);
  if (gil_ == 0) return {};  // The interpreter is being set up.

  // A free-threaded build may turn its GIL on for the time of an import, or for good.
  constexpr std::int32_t kForGood = std::numeric_limits<std::int32_t>::max();
  TRY_SET(const std::int32_t enabled, layout.gil.enabled ? get(memory_, gil_, layout.gil.enabled) : kForGood);
  TRY_SET(const std::int32_t locked, get(memory_, gil_, layout.gil.locked));
  TRY_SET(const Address current, get(memory_, runtime_, layout.runtime.current_thread));
  TRY_SET(header.last_holder, get(memory_, gil_, layout.gil.last_holder));
  TRY_SET(header.switches, get(memory_, gil_, layout.gil.switches));
  header.gil_enabled = enabled != 0;
  if (header.gil_enabled && locked > 0) header.holder = in_runtime ? current : header.last_holder;

  // The runtime's GIL does not count a thread's moves between interpreters.
  const auto is_alone = [&] {
    return header.next == 0 && get(memory_, runtime_, layout.runtime.interpreters) == address_;
  };
  header.counts_all_switches = enabled == kForGood && (!in_runtime || is_alone());
  return {};
}

Read<void> Interpreter::absorb_header() {
  TRY_SET(const Header header, read_header());
  const bool is_another = header.id != header_.id || header.next_thread_id < header_.next_thread_id ||
                          header.code_generation < header_.code_generation;
  if (is_another && era_ > 1) return fail(Fault::Malformed);

  // The holder is stored before the count, so a copy may show the new holder with the old count.
  const std::uint64_t rotation_hooks = header.last_holder != header_.last_holder ? 1 : 0;
  if (header.switches - header_.switches > rotation_hooks || !header_.counts_all_switches ||
      !header.counts_all_switches)
    ++era_;
  for (const Address thread : {header_.last_holder, header.last_holder, header_.holder, header.holder})
    mark_stale(thread);
  if (header.threads != header_.threads || header.next_thread_id != header_.next_thread_id) list_is_doubtful_ = true;
  header_ = header;
  const bool counts_freed_code = static_cast<bool>(objects_.layout().interpreter.code_generation);
  codes_.note_generation(counts_freed_code ? std::optional(header.code_generation) : std::nullopt);
  return {};
}

void Interpreter::mark_stale(Address thread) {
  if (const auto known = member_at_.find(thread); known != member_at_.end()) members_[known->second].copied_in = 0;
}

// A second batch, if the first did not foresee all threads that have run.
Read<void> Interpreter::copy_stale_threads(Batch& batch) {
  bool any = false;
  for (Member& member : members_) {
    if (member.staged || (!list_is_doubtful_ && (!is_stale(member) || spare(member)))) continue;
    stage(batch, member);
    any = true;
  }
  if (!any) return {};
  stage_header(batch);
  TRY(batch.read());
  return absorb_header();
}

// A thread that ends has just held the GIL, so it is staged, and its state no longer is what it was.
bool Interpreter::staged_states_fit_list() {
  bool fit = true;
  for (Member& member : members_) {
    if (!member.staged) continue;
    const ThreadState before = member.thread->state();
    const ThreadState& now = member.thread->state();
    fit = member.thread->read_state() && now.id == before.id && now.next == before.next &&
          now.previous == before.previous && now.interpreter == before.interpreter && fit;
    if (now.id != before.id) {
      member.thread = std::make_unique<Thread>(member.thread->address(), objects_, codes_, stacks_);
    }
  }
  return fit;
}

bool Interpreter::walk_list() {
  std::vector<Member> members;
  IntegerMap<std::size_t> member_at;
  Address previous = 0;
  Address address = header_.threads;
  while (address != 0 && members.size() < kMaxThreads && !member_at.contains(address)) {
    const auto known = member_at_.find(address);
    Member member = known != member_at_.end() ? std::move(members_[known->second])
                                              : Member{std::make_unique<Thread>(address, objects_, codes_, stacks_), 0,
                                                       true, codes_.checking() == Checking::Lenient};
    const ThreadState& state = member.thread->state();
    if (!member.thread->read_state() || (state.interpreter != address_ && state.previous != previous)) break;
    member_at[address] = members.size();
    previous = std::exchange(address, state.next);
    members.push_back(std::move(member));
  }
  // Beyond a break, the threads that we knew are still there, as far as their own states say.
  const bool whole = address == 0;
  for (Member& member : members_) {
    if (whole || !member.thread || member.thread->state().interpreter != address_) continue;
    member_at[member.thread->address()] = members.size();
    members.push_back(std::move(member));
  }
  members_ = std::move(members);
  member_at_ = std::move(member_at);
  return whole;
}

// False if the thread has ended.
Read<bool> Interpreter::copy_again(Batch& batch, Member& member) {
  Thread& thread = *member.thread;
  const std::uint64_t id = thread.state().id;
  stage(batch, member);
  stage_header(batch);
  TRY(batch.read());
  TRY(absorb_header());
  if (thread.read_state() && thread.state().id == id && thread.state().interpreter == address_) return true;
  thread.mark_ended();
  list_is_doubtful_ = true;
  return false;
}

Read<void> Interpreter::walk_stack(Batch& batch, Member& member, bool paused) {
  Thread& thread = *member.thread;
  const Checking checking = codes_.checking();
  const int max_copies = objects_.layout().has_data_stack() ? kMaxCopies : kMaxCopiesOfHeapFrames;
  const auto was_still = [&] { return paused || !is_stale(member) || has_slept(member); };
  bool alive = true;
  thread.begin();
  for (int copies = 1; alive && !thread.advance(was_still(), holds_gil(thread)) && copies < max_copies; ++copies) {
    if (checking == Checking::Strict) codes_.set_checking(Checking::Retry);
    TRY_SET(alive, copy_again(batch, member));
  }
  codes_.set_checking(checking);
  if (!alive) return {};
  // Only a stack that is whole and checked may stand for as long as its thread is parked.
  const bool complete = thread.quality() == Quality::Whole || thread.quality() == Quality::Broken;
  if (!complete || member.copied_leniently) member.copied_in = 0;
  thread.finish(header_.collecting_frame);
  return {};
}

// Where the interpreter does not count freed code, to check every code on a stack costs more than to copy the stack.
// So for a moment after a check, a stack with the very same calls stands unchecked: if its code was replaced, it is
// the stack of a moment ago. Any other stack is read again, and checked.
Read<void> Interpreter::read_stack(Batch& batch, Member& member, bool paused) {
  const StackId before = member.thread->stack();
  TRY(walk_stack(batch, member, paused));
  if (same_calls(stacks_, before, member.thread->stack())) return {};
  lenient_until_ = {};
  if (!member.copied_leniently) return {};
  codes_.set_checking(Checking::Strict);
  TRY_SET(const bool alive, copy_again(batch, member));
  return alive ? walk_stack(batch, member, paused) : Read<void>();
}

// A state without frames may be one that is about to be given to another thread.
void Interpreter::update_idle_tracker(Thread& thread, StackId before) const {
  const Pid tid = thread.tid().value_or(0);
  if (members_.size() > kFewThreads && tid != 0 && thread.quality() == Quality::Whole &&
      thread.stack() != kEmptyStack) {
    thread.idle_tracker().note_stack(objects_.memory().target(), tid, thread.stack() == before);
  } else {
    thread.idle_tracker().note_no_stack();
  }
}

Read<void> Interpreter::sample(Batch& batch, std::span<const Pid> paused) {
  TRY(absorb_header());
  TRY(copy_stale_threads(batch));
  if (!staged_states_fit_list()) list_is_doubtful_ = true;
  for (int walks = 0; list_is_doubtful_ && walks < kMaxListWalks; ++walks) {
    if (walks > 0) {
      for (Member& member : members_) member.staged = false;
    }
    TRY(copy_stale_threads(batch));
    staged_states_fit_list();
    list_is_doubtful_ = lacks_threads_ = !walk_list();
  }

  for (Member& member : members_) {
    if (!member.staged) continue;
    const bool is_paused = std::find(paused.begin(), paused.end(), member.thread->tid()) != paused.end();
    const StackId before = member.thread->stack();
    TRY(read_stack(batch, member, is_paused));
    update_idle_tracker(*member.thread, before);
  }
  return {};
}

Read<void> Interpreter::glance() {
  TRY(absorb_header());
  if (!staged_states_fit_list()) list_is_doubtful_ = true;
  for (Member& member : members_) {
    if (member.staged) member.copied_in = 0;
  }
  return {};
}

}  // namespace pystack::python
