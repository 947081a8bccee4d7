#include "python/runtime/interpreter.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "python/inspect/inspector.h"
#include "python/tasks/greenlets.h"
#include "python/tasks/task_reader.h"

namespace pystack::python {
namespace {

using Checking = CodeCache::Checking;

// The most copies of one thread, and the most walks of the list of threads, that one sample may take.
constexpr int kMaxCopies = 12;
constexpr int kMaxCopiesOfHeapFrames = 6;  // To 3.10 each frame is a range of its own, so a copy costs more.
constexpr int kMaxListWalks = 3;

// Up to so many threads, copying all of them costs less than a `SleepWatch` for each.
constexpr std::size_t kFewThreads = 16;

// For how long a check of the code objects stands: about the jitter of our timer, and one tick at 10 kHz. The check of
// a deep stack takes much of that, so it stands for longer, but for less than a tick at 1 kHz.
Duration code_check_period(std::size_t depth) {
  return std::chrono::microseconds(std::clamp<std::size_t>(2 * depth, 100, 800));
}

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

Inspector& Interpreter::inspector() {
  if (!inspector_) inspector_ = std::make_unique<InspectorCache>(objects_, codes_);
  if (std::exchange(is_inspector_stale_, false)) inspector_->refresh();
  return inspector_->inspector();
}

Thread* Interpreter::find_thread(Address state) const {
  const auto known = member_at_.find(state);
  return known == member_at_.end() ? nullptr : members_[known->second].thread.get();
}

// The child of a fork that another thread made has none.
Thread* Interpreter::first_thread() const {
  return !members_.empty() && members_.back().thread->state().id == 1 ? members_.back().thread.get() : nullptr;
}

// Whether a stale thread has had no CPU since its last copy, so that the copy can stand for this sample.
bool Interpreter::skip_if_asleep(Member& member) {
  if (!member.is_skipped && has_slept(member)) {
    member.is_skipped = true;
    member.thread->idle_tracker().note_skipped();
  }
  return member.is_skipped && member.copy_epoch != 0;
}

void Interpreter::add_to_batch(Batch& batch, Member& member) const {
  member.thread->idle_tracker().before_copy();
  member.thread->add_to_batch(batch);
  member.copy_epoch = epoch_;
  member.is_in_batch = true;
  member.has_unchecked_code = codes_.checking() == Checking::Lenient;
}

// The GIL is copied last in each batch, so that it shows whether a thread ran while the others were being copied.
void Interpreter::add_header_to_batch(Batch& batch) {
  codes_.stage(batch);
  batch.add(memory_);
}

void Interpreter::add_to_batch(Batch& batch, Instant now) {
  const bool skips_checks = now < skip_code_checks_until_ && !objects_.layout().interpreter.code_generation;
  codes_.set_checking(skips_checks ? Checking::Lenient : Checking::Strict);
  codes_.set_time(now);
  if (!skips_checks) {
    const Thread* holder = find_thread(header_.last_holder);
    skip_code_checks_until_ = now + code_check_period(holder != nullptr ? holder->chain().size() : 0);
  }
  // C code may hand a thread state to another OS thread, which its `IdleTracker` does not watch. So each sample copies
  // one stale thread, in turn, whatever its tracker says.
  if (++next_forced_copy_ >= members_.size()) next_forced_copy_ = 0;
  if (!members_.empty() && is_stale(members_[next_forced_copy_])) members_[next_forced_copy_].copy_epoch = 0;
  for (Member& member : members_) {
    member.is_in_batch = member.is_skipped = false;
    // The copy of a thread that has slept is as good as a new one, and the GIL will show if the thread runs now.
    if (is_stale(member) && skip_if_asleep(member)) member.copy_epoch = epoch_;
    if (is_stale(member)) add_to_batch(batch, member);
  }
  add_header_to_batch(batch);
}

Read<Interpreter::Header> Interpreter::read_header() {
  const Layout& layout = objects_.layout();
  Header header;
  TRY_SET(header.id, get(memory_, address_, layout.interpreter.id));
  TRY_SET(header.next, get(memory_, address_, layout.interpreter.next));
  TRY_SET(header.threads, get(memory_, address_, layout.interpreter.threads));
  TRY_SET(header.next_thread_id, get(memory_, address_, layout.interpreter.next_thread_id));
  TRY_SET(const std::int32_t finalizing, get(memory_, address_, layout.interpreter.finalizing));
  header.is_finalizing = finalizing != 0;
  TRY_SET(header.gc, read_gc_state(memory_, collector(), layout));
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

  // A free-threaded build enables its GIL while it imports an extension. `enabled` is INT_MAX once that is permanent.
  constexpr std::int32_t kPermanent = std::numeric_limits<std::int32_t>::max();
  TRY_SET(const std::int32_t enabled, layout.gil.enabled ? get(memory_, gil_, layout.gil.enabled) : kPermanent);
  TRY_SET(const std::int32_t locked, get(memory_, gil_, layout.gil.locked));
  TRY_SET(const Address current, get(memory_, runtime_, layout.runtime.current_thread));
  TRY_SET(header.last_holder, get(memory_, gil_, layout.gil.last_holder));
  TRY_SET(header.switches, get(memory_, gil_, layout.gil.switches));
  header.gil_enabled = enabled != 0;
  if (header.gil_enabled && locked > 0) header.holder = in_runtime ? current : header.last_holder;

  // To 3.11, `PyThreadState_Swap` moves a thread to another interpreter's thread state without a switch of the GIL.
  const auto is_alone = [&] {
    return header.next == 0 && get(memory_, runtime_, layout.runtime.interpreters) == address_;
  };
  header.counts_all_switches = enabled == kPermanent && (!in_runtime || is_alone());
  return {};
}

Read<void> Interpreter::update_header() {
  TRY_SET(const Header header, read_header());
  const bool is_another = header.id != header_.id || header.next_thread_id < header_.next_thread_id ||
                          header.code_generation < header_.code_generation;
  if (is_another && epoch_ > 1) return fail(Fault::Malformed);

  // One switch is explained by the change of `last_holder`. With more, a third thread may have run. `take_gil` stores
  // `last_holder` before `switch_number`, so a copy may also show the new holder with the old number.
  const std::uint64_t explained_switches = header.last_holder != header_.last_holder ? 1 : 0;
  if (header.switches - header_.switches > explained_switches || !header_.counts_all_switches ||
      !header.counts_all_switches)
    ++epoch_;
  for (const Address thread : {header_.last_holder, header.last_holder, header_.holder, header.holder})
    mark_stale(thread);
  if (header.threads != header_.threads || header.next_thread_id != header_.next_thread_id) must_walk_list_ = true;
  header_ = header;
  const bool counts_freed_code = static_cast<bool>(objects_.layout().interpreter.code_generation);
  codes_.note_generation(counts_freed_code ? std::optional(header.code_generation) : std::nullopt);
  return {};
}

void Interpreter::mark_stale(Address thread) {
  if (const auto known = member_at_.find(thread); known != member_at_.end()) members_[known->second].copy_epoch = 0;
}

// Reads a second batch, if the GIL in the first shows that threads have run which were not in it.
Read<void> Interpreter::copy_stale_threads(Batch& batch) {
  bool any = false;
  for (Member& member : members_) {
    if (member.is_in_batch || (!must_walk_list_ && (!is_stale(member) || skip_if_asleep(member)))) continue;
    add_to_batch(batch, member);
    any = true;
  }
  if (!any) return {};
  add_header_to_batch(batch);
  TRY(batch.read());
  return update_header();
}

// False if the list of threads has changed. A thread that ends has just held the GIL, so it is among the copied ones,
// and the links in its state have changed.
bool Interpreter::copied_states_fit_list() {
  bool fit = true;
  for (Member& member : members_) {
    if (!member.is_in_batch) continue;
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

// Rebuilds `members_` from `threads.head` and each `PyThreadState.next`. False if the list breaks off.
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
  // If the list broke off, we keep the known threads whose states still point to this interpreter.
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
  add_to_batch(batch, member);
  add_header_to_batch(batch);
  TRY(batch.read());
  TRY(update_header());
  if (thread.read_state() && thread.state().id == id && thread.state().interpreter == address_) return true;
  thread.mark_ended();
  must_walk_list_ = true;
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
  // Later samples may reuse this stack while the thread does not run, but only if it is complete and checked.
  const bool complete = thread.quality() == Quality::Whole || thread.quality() == Quality::Broken;
  if (!complete || member.has_unchecked_code) member.copy_epoch = 0;
  thread.finish();
  return {};
}

// Before 3.14 nothing counts freed code objects, and checking each one on a stack costs more than copying the stack.
// So for `code_check_period` after a check, a stack with the same calls as before is accepted unchecked: if a code
// object was replaced meanwhile, the result is the stack of a moment ago. Any other stack is read again, with the
// check.
Read<void> Interpreter::read_stack(Batch& batch, Member& member, bool paused) {
  const StackId before = member.thread->unmarked_stack();
  TRY(walk_stack(batch, member, paused));
  if (same_calls(stacks_, before, member.thread->unmarked_stack())) return {};
  skip_code_checks_until_ = {};
  if (!member.has_unchecked_code) return {};
  codes_.set_checking(Checking::Strict);
  TRY_SET(const bool alive, copy_again(batch, member));
  return alive ? walk_stack(batch, member, paused) : Read<void>();
}

// A thread state without frames is not watched, since it may be about to be handed to a new OS thread.
void Interpreter::update_idle_tracker(Thread& thread, StackId before) const {
  const Pid tid = thread.tid().value_or(0);
  if (members_.size() > kFewThreads && tid != 0 && thread.quality() == Quality::Whole &&
      thread.unmarked_stack() != kEmptyStack) {
    thread.idle_tracker().note_stack(objects_.memory().target(), tid, thread.unmarked_stack() == before);
  } else {
    thread.idle_tracker().note_no_stack();
  }
}

void Interpreter::mark_collector(const GcState& state, std::uint64_t gil_switches) {
  const CollectorTracker::Place place = collector_tracker_.locate(state, gil_switches);
  if (collecting_thread_ == 0 && place.thread == 0) return;
  if (Thread* before = find_thread(collecting_thread_); before != nullptr && collecting_thread_ != place.thread)
    before->set_collector_depth(std::nullopt);
  if (Thread* thread = find_thread(place.thread)) thread->set_collector_depth(place.depth);
  collecting_thread_ = place.thread;
}

Read<void> Interpreter::sample(Batch& batch, std::span<const Pid> paused) {
  is_inspector_stale_ = true;
  TRY(update_header());
  TRY(copy_stale_threads(batch));
  if (!copied_states_fit_list()) must_walk_list_ = true;
  for (int walks = 0; must_walk_list_ && walks < kMaxListWalks; ++walks) {
    if (walks > 0) {
      for (Member& member : members_) member.is_in_batch = false;
    }
    TRY(copy_stale_threads(batch));
    copied_states_fit_list();
    must_walk_list_ = lacks_threads_ = !walk_list();
  }

  // Further copies only complete the stacks of this instant. To take the collector's state from them would give a stack
  // that is hard to read more chances to count as collecting.
  const GcState gc = header_.gc;
  const std::uint64_t switches = header_.switches;
  for (Member& member : members_) {
    if (!member.is_in_batch) continue;
    const bool is_paused = std::find(paused.begin(), paused.end(), member.thread->tid()) != paused.end();
    const StackId before = member.thread->unmarked_stack();
    TRY(read_stack(batch, member, is_paused));
    update_idle_tracker(*member.thread, before);
  }
  mark_collector(gc, switches);
  return {};
}

Read<void> Interpreter::refresh_running_threads() {
  TRY(update_header());
  if (!copied_states_fit_list()) must_walk_list_ = true;
  for (Member& member : members_) {
    if (member.is_in_batch) member.copy_epoch = 0;
  }
  return {};
}

}  // namespace pystack::python
