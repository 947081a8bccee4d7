#include "record/sinks/stall_watch.h"

#include <algorithm>

#include "base/source_path.h"
#include "libraries/event_loop.h"
#include "profile/transform/stack_copier.h"
#include "python/inspect/variables.h"

namespace pystack {
namespace {

// Tells most turns of a loop apart: one call into C leaves the instruction and the variables as they are.
std::uint64_t digest_of(const python::ChainedFrame& frame, const python::Objects& objects) {
  constexpr std::size_t kSlots = 32;
  const auto& layout = objects.layout().frame;
  const Address first = frame.address + layout.variables;
  const Address end =
      layout.value_stack ? objects.member(frame.address, layout.value_stack) + frame.code->stack_size : frame.end();
  std::uint64_t digest = MixingHash()(frame.address) + frame.unit;
  for (Address slot = first; slot < std::min(end, first + kSlots * kWord); slot += kWord) {
    digest = MixingHash()(digest) ^ objects.word(slot);
  }
  return digest;
}

std::uint64_t hold_key(const python::Thread& thread, Stall::Kind kind) {
  return thread.address() + static_cast<Address>(kind);
}

}  // namespace

StallWatch::Role StallWatch::role_of(const Sample& sample) {
  const auto [entry, is_new] = roles_.try_emplace(sample.stack, Role::None);
  if (!is_new) return entry->second;
  // asyncio's loop calls through a handle. uvloop's has no frames, so what it calls stands right on what runs it.
  bool is_on_runner = false;
  Role role = Role::None;
  const std::span<const python::ChainedFrame> chain = sample.subject.thread->chain().frames();
  for (const python::ChainedFrame& frame : chain.subspan(python::count_inherited(chain))) {
    if (!frame.shown) continue;
    const Function& function = frame.code->function;
    const bool is_handle = runs_loop_callback(function.name, function.file);
    const bool is_of_asyncio = is_in_folder(function.file, "asyncio");
    if (is_handle || frame.code->is_coroutine || (is_on_runner && !is_of_asyncio)) role = Role::Callback;
    if (role == Role::None && function.name.ends_with("run") && is_file(function.file, "gevent/hub.py"))
      role = Role::Hub;
    is_on_runner = function.name.ends_with("run") && is_file(function.file, "asyncio/runners.py");
  }
  return entry.value() = role;
}

void StallWatch::end(Hold& hold, bool is_over) {
  // On average it began half a period before its first sample, and ended half a period after its last.
  Stall& stall = hold.stall;
  stall.length = hold.last - hold.first + period_;
  if (!hold.times.empty() && hold.last > hold.first && stall.length >= limit_) {
    const auto longest = std::max_element(hold.times.begin(), hold.times.end(),
                                          [](const auto& a, const auto& b) { return a.second < b.second; });
    stall.stack = static_cast<StackId>(longest->first);
    stall.is_over = is_over;
    stall.collecting = std::chrono::round<Duration>(stall.length * (1.0 * stall.collecting / hold.sampled));
    report_(stall);
  }
  hold.times.clear();
  hold.sampled = {};
  hold.is_named = false;
}

void StallWatch::observe(const Tick& tick, const PythonProcess& process, const Sample& sample, Process& state) {
  python::Interpreter& interpreter = *sample.subject.interpreter;
  const python::Thread& thread = *sample.subject.thread;
  const auto note = [&](Stall::Kind kind, Turn turn) {
    Hold& hold = state.holds[hold_key(thread, kind)];
    if (hold.times.empty() || hold.turn != turn) {
      end(hold, true);
      hold.turn = turn;
      hold.first = tick.now;
      hold.stall = {kind, process.target().pid(), sample.subject.tid, {}, tick.now};
    }
    hold.last = tick.now;
    hold.times[sample.stack] += tick.weight();
    hold.sampled += tick.weight();
    if (thread.is_collecting()) hold.stall.collecting += tick.weight();
    // The thread may be gone by the time that the stall is.
    if (tick.now - hold.first + period_ >= limit_ && !std::exchange(hold.is_named, true)) {
      hold.stall.thread_name = process.thread_names(interpreter)[thread.state().ident];
    }
  };

  const Role role = role_of(sample);
  if (role == Role::Hub) state.has_hub[thread.state().id] = true;
  // A loop runs each callback in a context, so the version stands still for as long as one callback runs.
  if (role == Role::Callback || (role == Role::None && state.has_hub.contains(thread.state().id))) {
    note(Stall::Kind::EventLoop, {thread.state().context_version, 0});
  }
  // Python code gives the GIL up whenever another thread asks. A call that stays at one instruction cannot.
  if (const python::ChainedFrame* top = thread.chain().last_with_code(thread.chain().size());
      top != nullptr && interpreter.holds_gil(thread)) {
    note(Stall::Kind::Gil,
         {interpreter.gil_switches() + thread.state().context_version, digest_of(*top, interpreter.objects())});
  }
}

void StallWatch::add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) {
  Process& state = processes_[process.target().pid()];
  for (const Sample& sample : samples) {
    if (sample.subject.kind != Subject::Kind::PythonThread || sample.subject.thread == nullptr) continue;
    if (sample.stack != kEmptyStack) observe(tick, process, sample, state);
    if (sample.quality.python != python::Quality::Lost) continue;
    // A stack that could not be read does not show that the thread has let go.
    for (const Stall::Kind kind : {Stall::Kind::EventLoop, Stall::Kind::Gil}) {
      const auto hold = state.holds.find(hold_key(*sample.subject.thread, kind));
      if (hold != state.holds.end()) hold.value().last = tick.now;
    }
  }
  for (auto hold = state.holds.begin(); hold != state.holds.end();) {
    const bool goes_on = hold->second.last == tick.now;
    if (!goes_on) end(hold.value(), true);
    hold = goes_on ? std::next(hold) : state.holds.erase(hold);
  }
}

void StallWatch::remove(const PythonProcess& process) {
  auto node = processes_.extract(process.target().pid());
  if (!node) return;
  for (auto hold = node.mapped().holds.begin(); hold != node.mapped().holds.end(); ++hold) end(hold.value(), false);
}

std::vector<Stall> StallWatch::ongoing() const {
  std::vector<Stall> stalls;
  for (const auto& [pid, state] : processes_) {
    for (const auto& [key, hold] : state.holds) {
      if (!hold.times.empty() && hold.last - hold.first >= limit_) stalls.push_back(hold.stall);
    }
  }
  return stalls;
}

// A stall may last through a rotation.
void StallWatch::change_tables(const StackTable& old, StackTable& fresh) {
  roles_.clear();
  StackCopier copier(old, fresh);
  for (auto& [pid, state] : processes_) {
    for (auto hold = state.holds.begin(); hold != state.holds.end(); ++hold) {
      for (const auto& [stack, time] : std::exchange(hold.value().times, {})) {
        hold.value().times[copier.copy(static_cast<StackId>(stack))] += time;
      }
    }
  }
}

}  // namespace pystack
