#include "record/stall_watch.h"

#include <algorithm>

#include "base/source_path.h"
#include "libraries/event_loop.h"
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
  std::uint64_t digest = frame.unit;
  for (Address slot = first; slot < std::min(end, first + kSlots * kWord); slot += kWord) {
    digest = MixingHash()(digest) ^ objects.word(slot);
  }
  return digest;
}

}  // namespace

StallWatch::Role StallWatch::role_of(const python::Thread& thread) {
  const auto [entry, is_new] = roles_.try_emplace(thread.stack(), Role::None);
  if (!is_new) return entry->second;
  // asyncio's loop calls through a handle. uvloop's has no frames, so what it calls stands right on what runs it.
  bool is_on_runner = false;
  Role role = Role::None;
  const std::span<const python::ChainedFrame> chain = thread.chain().frames();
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

void StallWatch::note(Stall::Kind kind, python::Interpreter& interpreter, const python::Thread& thread, Mark mark,
                      Instant now) {
  Hold& hold = holds_[thread.address() + static_cast<Address>(kind)];
  if (hold.counts.empty() || hold.mark != mark) {
    end(hold, true);
    hold.mark = mark;
    hold.first = now;
    hold.stall = {kind, process_.target().pid(), thread.tid().value_or(0), {}, now};
  }
  hold.last = now;
  ++hold.counts[thread.stack()];
  // The thread may be gone by the time that the stall is.
  if (now - hold.first + period_ >= limit_ && !std::exchange(hold.is_named, true)) {
    hold.stall.thread_name = process_.thread_names(interpreter)[thread.state().ident];
  }
}

void StallWatch::end(Hold& hold, bool is_over) {
  // On average it began half a period before its first sample, and ended half a period after its last.
  hold.stall.length = hold.last - hold.first + period_;
  if (!hold.counts.empty() && hold.last > hold.first && hold.stall.length >= limit_) {
    const auto commonest = std::max_element(hold.counts.begin(), hold.counts.end(),
                                            [](const auto& a, const auto& b) { return a.second < b.second; });
    hold.stall.stack = static_cast<StackId>(commonest->first);
    hold.stall.is_over = is_over;
    report_(hold.stall);
  }
  hold.counts.clear();
  hold.is_named = false;
}

void StallWatch::observe(Instant now) {
  process_.for_each_thread([&](python::Interpreter& interpreter, const python::Thread& thread) {
    if (thread.quality() == python::Quality::Lost) {
      // That says nothing either way.
      for (const Stall::Kind kind : {Stall::Kind::EventLoop, Stall::Kind::Gil}) {
        if (const auto hold = holds_.find(thread.address() + static_cast<Address>(kind)); hold != holds_.end())
          hold.value().last = now;
      }
      return;
    }
    if (thread.stack() == kEmptyStack) return;
    const Role role = role_of(thread);
    if (role == Role::Hub) has_hub_[thread.state().id] = true;
    // A loop runs each callback in a context, so the version stands still for as long as one callback runs.
    if (role == Role::Callback || (role == Role::None && has_hub_.contains(thread.state().id))) {
      note(Stall::Kind::EventLoop, interpreter, thread, {thread.state().context_version, 0}, now);
    }
    // Python code gives the GIL up whenever another thread asks. A call that stays at one instruction cannot.
    if (const python::ChainedFrame* top = thread.chain().last_with_code(thread.chain().size());
        top != nullptr && interpreter.holds_gil(thread)) {
      const auto turns = static_cast<std::uint32_t>(interpreter.gil_switches() + thread.state().context_version);
      note(Stall::Kind::Gil, interpreter, thread,
           {pair_key(turns, thread.stack()), digest_of(*top, interpreter.objects())}, now);
    }
  });
  for (auto hold = holds_.begin(); hold != holds_.end();) {
    if (hold->second.last != now) end(hold.value(), true);
    hold = hold->second.last == now ? std::next(hold) : holds_.erase(hold);
  }
}

void StallWatch::finish() {
  for (auto hold = holds_.begin(); hold != holds_.end(); ++hold) end(hold.value(), false);
}

}  // namespace pystack
