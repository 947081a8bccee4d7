#include "python/interpreter.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace pystack::python {
namespace {

// Copies of one thread, or walks of the list of threads, that one sample may take.
constexpr int kMaxCopies = 12;
constexpr int kMaxListWalks = 3;

}  // namespace

Interpreter::Interpreter(Address address, const Objects& objects, StackTable& stacks)
    : address_(address),
      objects_(objects),
      stacks_(stacks),
      memory_(objects.memory()),
      codes_(objects, stacks),
      names_(objects, address) {}

void Interpreter::stage(Batch& batch, Member& member) const {
  batch.add(member.thread->memory());
  member.copied_in = era_;
  member.staged = true;
}

// Last in each batch, so that it vouches for what was copied before it.
void Interpreter::stage_header(Batch& batch) {
  codes_.stage(batch);
  batch.add(memory_);
}

void Interpreter::stage(Batch& batch) {
  for (Member& member : members_) {
    member.staged = false;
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
  if (gil_ == 0) gil_ = get(objects_.memory(), address_, layout.interpreter.gil).value_or(0);
  if (gil_ == 0) return header;  // The interpreter is being set up.

  // A free-threaded build may turn its GIL on for the time of an import, or for good.
  constexpr std::int32_t kForGood = std::numeric_limits<std::int32_t>::max();
  TRY_SET(const std::int32_t enabled, layout.gil.enabled ? get(memory_, gil_, layout.gil.enabled) : kForGood);
  TRY_SET(const std::int32_t locked, get(memory_, gil_, layout.gil.locked));
  TRY_SET(header.last_holder, get(memory_, gil_, layout.gil.last_holder));
  TRY_SET(header.switches, get(memory_, gil_, layout.gil.switches));
  header.locked = locked > 0;
  header.gil_enabled = enabled != 0;
  header.gil_is_permanent = enabled == kForGood;
  return header;
}

Read<void> Interpreter::absorb_header() {
  TRY_SET(const Header header, read_header());
  // The holder is stored before the count, so a copy may show the new holder with the old count.
  const std::uint64_t handovers = header.last_holder != header_.last_holder ? 1 : 0;
  if (header.switches - header_.switches > handovers || !header_.gil_is_permanent) ++era_;
  mark_stale(header_.last_holder);
  mark_stale(header.last_holder);
  if (header.threads != header_.threads || header.next_thread_id != header_.next_thread_id) list_is_doubtful_ = true;
  header_ = header;

  const auto& layout = objects_.layout().interpreter;
  TRY_SET(const std::uint64_t freed, get(memory_, address_, layout.code_generation));
  TRY_SET(const std::uint32_t freed_copies, get(memory_, address_, layout.bytecode_generation));
  codes_.note_generation(layout.code_generation ? std::optional(freed + freed_copies) : std::nullopt);
  return {};
}

void Interpreter::mark_stale(Address thread) {
  if (const auto known = member_at_.find(thread); known != member_at_.end()) members_[known->second].copied_in = 0;
}

// A second batch, if the first did not foresee all threads that have run.
Read<void> Interpreter::copy_stale_threads(Batch& batch) {
  bool any = false;
  for (Member& member : members_) {
    if (member.staged || !(list_is_doubtful_ || is_stale(member))) continue;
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
  while (address != 0 && members.size() < kMaxThreads && member_at.count(address) == 0) {
    const auto known = member_at_.find(address);
    Member member = known != member_at_.end()
                        ? std::move(members_[known->second])
                        : Member{std::make_unique<Thread>(address, objects_, codes_, stacks_), 0, true};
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

Read<void> Interpreter::read_stack(Batch& batch, Member& member, bool paused) {
  Thread& thread = *member.thread;
  const std::uint64_t id = thread.state().id;
  thread.begin();
  for (int copies = 1; !thread.advance(paused || !is_stale(member)) && copies < kMaxCopies; ++copies) {
    stage(batch, member);
    stage_header(batch);
    TRY(batch.read());
    TRY(absorb_header());
    if (!thread.read_state() || thread.state().id != id || thread.state().interpreter != address_) {
      thread.mark_lost();
      list_is_doubtful_ = true;
      return {};
    }
  }
  if (thread.quality() == Quality::Lost || thread.quality() == Quality::Unfinished) member.copied_in = 0;
  thread.finish(header_.collecting_frame);
  return {};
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
    const bool is_paused = std::find(paused.begin(), paused.end(), member.thread->state().native_id) != paused.end();
    TRY(read_stack(batch, member, is_paused));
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
