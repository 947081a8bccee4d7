#include "dump/capture/progress_watch.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/source_path.h"
#include "libraries/idle_functions.h"
#include "python/inspect/bytecode.h"
#include "python/inspect/callees.h"
#include "python/inspect/exceptions.h"
#include "python/inspect/inspector.h"
#include "python/inspect/state_digest.h"
#include "python/inspect/value_hasher.h"
#include "python/inspect/wait_states.h"
#include "python/tasks/greenlets.h"
#include "python/tasks/task_reader.h"

namespace pystack {
namespace {

constexpr std::size_t kLooksAtTasks = 8;

// With more, the tasks of a loop that runs have no known progress: each look would read them all.
constexpr std::size_t kMaxTasks = 20000;

// These exceptions are no failures: they only say that there is nothing to do yet.
constexpr std::array<std::string_view, 4> kNothingYet{"Empty", "BlockingIOError", "TimeoutError", "timeout"};

// Whether the innermost function that is in a loop has a branch in its loops.
bool is_in_conditional_loop(const python::Variables& variables, std::span<const python::LiveFrame> frames) {
  constexpr std::size_t kMaxFrames = 8;
  for (std::size_t left = frames.size(); left > 0 && frames.size() - left < kMaxFrames; --left) {
    const python::Bytecode& bytecode = python::bytecode_of(variables, *frames[left - 1].code);
    if (!bytecode.at(frames[left - 1].unit).may_repeat) continue;
    return std::ranges::any_of(bytecode.at_unit, [](const python::Bytecode::Instruction& instruction) {
      return instruction.may_repeat && instruction.name.starts_with("POP_JUMP");
    });
  }
  return false;
}

int innermost_line(const Frames& frames) {
  const auto frame = std::find_if(frames.rbegin(), frames.rend(),
                                  [](const DumpedFrame& next) { return next.kind == FrameKind::Python; });
  return frame == frames.rend() ? kNoLine : frame->position.line;
}

bool may_matter(const DumpedTask& task) {
  if (!task.wait || task.is_idle) return false;
  const WaitKind kind = task.wait->kind;
  return !task.requests.empty() || !task.holds.empty() || kind == WaitKind::Lock || kind == WaitKind::Semaphore ||
         task.wait->pool != 0 || !task.awaiters.empty();
}

// A task that sleeps again and again looks the same each time. One sleep that outlasts the look is told by its `delay`.
bool is_in_short_sleep(const python::Variables& variables, const python::Task& task, Duration length) {
  if (!task.wait || task.wait->kind != WaitKind::Sleep || task.frames.empty()) return false;
  const python::Objects& objects = variables.objects();
  const Address delay = variables.find(task.frames.back(), task.is_greenlet ? "seconds" : "delay");
  const double seconds = objects.has_type(delay, "float") ? std::bit_cast<double>(objects.first_member(delay))
                                                          : static_cast<double>(objects.natural(delay).value_or(0));
  return !(seconds > std::chrono::duration<double>(length).count());
}

std::uint64_t state_of(const python::Variables& variables, const python::Task& task) {
  python::ValueHasher hasher(variables);
  hasher.add(std::hash<std::string>()(task.name));
  hasher.add(task.wait ? task.wait->object : 0);
  for (const python::LiveFrame& frame : task.frames) {
    hasher.add(frame.address + frame.unit);
    for (const python::Objects::Attribute& variable : variables.all(frame)) hasher.add_with_value(variable.value);
  }
  return hasher.hash();
}

// A server that is asked the same again and again has the same variables too. But then the loop is the server's own.
bool is_loop_of_program(std::span<const python::CodeCache::Pointer> lasting) {
  for (auto code = lasting.rbegin(); code != lasting.rend(); ++code) {
    const Function& function = (*code)->function;
    if (!is_in_library(function.file)) return true;
    if (waits_for_work_in(function.file, function.bare_name())) break;
  }
  return false;
}

}  // namespace

ProgressWatch::ProgressWatch(Target& target, KernelView& kernel, PythonProcess* process, Dump& dump, Duration length,
                             Duration dump_age)
    : target_(target), kernel_(kernel), process_(process), dump_(dump), length_(length), threads_(dump.threads.size()) {
  for (std::size_t index = 0; index < threads_.size(); ++index) {
    const DumpedThread& thread = dump.threads[index];
    index_of_[{thread.tid, thread.interpreter}] = index;
    // One that has run since its stack was read may have gone to sleep elsewhere. The first look takes it as running.
    const bool has_run = thread.stuck_for && thread.stuck_for < dump_age;
    threads_[index].is_settled = thread.has_ended || (!has_run && thread.stuck_for >= length);
    if (!threads_[index].is_settled && !has_run) threads_[index].run_counter = target.run_counter(thread.tid);
  }
  if (process == nullptr) return;
  for (const auto& interpreter : process->runtime().interpreters())
    gil_switches_[interpreter->id()] = interpreter->gil_switches();
  for (const DumpedTask& task : dump.tasks) {
    if (dump.tasks.size() <= kMaxTasks && may_matter(task) && task.thread && !threads_[*task.thread].is_settled)
      still_tasks_.try_emplace(task.id);
  }
}

// Where the system has no `run_counter`, every look is a sighting, and only a change shows that the thread has run.
void ProgressWatch::note_runs(Duration elapsed) {
  for (std::size_t index = 0; index < threads_.size(); ++index) {
    Watched& watched = threads_[index];
    watched.is_due = false;
    if (watched.is_settled) continue;
    const DumpedThread& thread = dump_.threads[index];
    const std::optional<std::uint64_t> before = std::exchange(watched.run_counter, target_.run_counter(thread.tid));
    const bool has_run = !watched.run_counter || watched.run_counter != before;
    watched.is_due = has_run || watched.run_counter == 0U;
    watched.has_run = watched.has_run || has_run;
    watched.is_settled = watched.has_run
                             ? process_ == nullptr
                             : !watched.is_due && thread.stuck_for.value_or(Duration()) + elapsed >= length_;
  }
}

void ProgressWatch::sight(python::Interpreter& interpreter, const python::Thread& thread, std::size_t index) {
  Watched& watched = threads_[index];
  // A thread that is kept from the GIL wakes every 5 ms, but only to ask again.
  const std::optional<DumpedWait>& wait = dump_.threads[index].wait;
  if (wait && wait->kind == WaitKind::Gil && interpreter.is_gil_held_against(thread) &&
      interpreter.gil_switches() == gil_switches_[interpreter.id()])
    return;
  if (thread.quality() == python::Quality::Lost) return;
  std::vector<python::LiveFrame> frames;
  python::add_live_frames(thread.chain().frames(), frames, &thread.copy());
  const python::Variables& variables = interpreter.inspector().variables;
  Sighting sighting{python::state_digest(variables, frames), thread.stack()};
  sighting.wants_cpu = !watched.run_counter || python::waits_for_gil(target_.poll_wait(*thread.tid()), interpreter);
  sighting.is_idle = python::state_of_wait(frames, {}, {}) == State::Idle;
  if (const Address type = python::handled_exception_type(interpreter, thread)) {
    sighting.handles_exception =
        std::ranges::count(kNothingYet, python::bare_type_name(variables.objects(), type)) == 0;
  } else {
    sighting.is_in_conditional_loop = is_in_conditional_loop(variables, frames);
  }
  if (!watched.lasting) watched.bytes_moved = kernel_.bytes_moved(dump_.pid, *thread.tid());
  if (!frames.empty()) {
    const std::string_view name = python::bytecode_of(variables, *frames.back().code).at(frames.back().unit).name;
    sighting.is_at_jump = name.starts_with("JUMP") || name == "NOP";
    sighting.place = pair_key(thread.stack(), frames.back().unit);
    watched.has_left_line =
        frames.back().code->position_of(frames.back().unit).line != innermost_line(*dump_.threads[index].frames);
  }
  watched.judge.add(sighting);
  watched.is_settled = watched.judge.is_clearly_moving();

  std::vector<python::CodeCache::Pointer> codes(frames.size());
  std::ranges::transform(frames, codes.begin(), &python::LiveFrame::code);
  if (watched.lasting) codes.erase(std::ranges::mismatch(codes, *watched.lasting).in1, codes.end());
  watched.lasting = std::move(codes);
}

void ProgressWatch::look_at_tasks() {
  IntegerMap<std::optional<std::uint64_t>> still;
  for (const auto& interpreter : process_->runtime().interpreters()) {
    python::TaskList list = interpreter->tasks().read(python::TaskReader::Detail::Stacks);
    interpreter->greenlets().add_to(list);
    const python::Variables& variables = interpreter->inspector().variables;
    for (const python::Task& task : list.tasks) {
      const auto before = still_tasks_.find(task.address);
      if (before == still_tasks_.end() || task.is_running || is_in_short_sleep(variables, task, length_)) continue;
      const std::uint64_t state = state_of(variables, task);
      if (before->second.value_or(state) == state) still[task.address] = state;
    }
  }
  still_tasks_ = std::move(still);
  ++looks_at_tasks_;
}

bool ProgressWatch::look(Duration elapsed) {
  if (has_ended_) return false;
  note_runs(elapsed);
  const bool are_tasks_due = !still_tasks_.empty() && elapsed * kLooksAtTasks >= length_ * looks_at_tasks_;
  if (process_ != nullptr && (are_tasks_due || std::ranges::any_of(threads_, &Watched::is_due))) {
    has_ended_ = !process_->sample();
    if (has_ended_) return false;
    process_->for_each_thread([&](python::Interpreter& interpreter, const python::Thread& thread) {
      const auto index = index_of_.find({*thread.tid(), interpreter.id()});
      if (index != index_of_.end() && std::exchange(threads_[index->second].is_due, false))
        sight(interpreter, thread, index->second);
    });
    // These have ended, or run no Python.
    for (Watched& watched : threads_) {
      if (watched.is_due && watched.has_run) watched = {.has_run = true, .is_settled = true};
    }
    if (are_tasks_due) look_at_tasks();
  }
  return !still_tasks_.empty() || !std::ranges::all_of(threads_, &Watched::is_settled);
}

Progress ProgressWatch::progress_of(const Watched& watched, Pid tid) const {
  if (has_ended_) return Progress::Moving;
  if (!watched.lasting) return watched.has_run && watched.is_settled ? Progress::Moving : Progress::None;
  const Progress progress = watched.judge.progress();
  if (progress == Progress::None || progress == Progress::Moving) return progress;
  if (!watched.has_run) return Progress::None;
  // A loop that copies a file has its progress there. One that retries may only write its log.
  if (progress == Progress::Spinning && kernel_.bytes_moved(dump_.pid, tid) != watched.bytes_moved)
    return Progress::Moving;
  return is_loop_of_program(*watched.lasting) ? progress : Progress::Moving;
}

bool ProgressWatch::only_seems_stuck(const Watched& watched, const DumpedThread& thread) const {
  // It came to rest only after it was dumped, so the stack that we show is not where it stands.
  if (watched.has_left_line || (watched.lasting && !thread.is_idle && watched.judge.is_always_idle())) return true;
  // The GIL goes round in no fixed order, so among many threads some get no turn during a look.
  if (process_ == nullptr || !thread.wait || thread.wait->kind != WaitKind::Gil) return false;
  return std::ranges::any_of(process_->runtime().interpreters(), [&](const auto& interpreter) {
    const auto before = gil_switches_.find(interpreter->id());
    return interpreter->id() == thread.interpreter && before != gil_switches_.end() &&
           interpreter->gil_switches() != before->second;
  });
}

void ProgressWatch::finish() && {
  for (std::size_t index = 0; index < threads_.size(); ++index) {
    DumpedThread& thread = dump_.threads[index];
    thread.progress = progress_of(threads_[index], thread.tid);
    if (thread.progress == Progress::None && only_seems_stuck(threads_[index], thread))
      thread.progress = Progress::Moving;
  }
  for (DumpedTask& task : dump_.tasks) {
    if (!task.thread) continue;
    const DumpedThread& thread = dump_.threads[*task.thread];
    const bool is_loop_held_up = !threads_[*task.thread].has_run || (!thread.is_idle && is_stalled(thread.progress));
    if (task.running) {
      task.progress = thread.progress;
    } else if (!has_ended_ && (is_loop_held_up || still_tasks_.contains(task.id))) {
      task.progress = Progress::None;
    } else if (may_matter(task) && dump_.tasks.size() <= kMaxTasks) {
      task.progress = Progress::Moving;
    }
  }
}

}  // namespace pystack
