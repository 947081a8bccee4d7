#include "dump/capture/dump.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include "dump/capture/dumped_native.h"
#include "dump/capture/dumped_pools.h"
#include "dump/capture/dumped_rank.h"
#include "dump/capture/dumped_requests.h"
#include "dump/capture/dumped_stacks.h"
#include "dump/capture/dumped_wait.h"
#include "dump/capture/recheck.h"
#include "dump/capture/task_locals.h"
#include "python/inspect/inspector.h"
#include "python/inspect/wait_states.h"
#include "python/layout/newer_version.h"
#include "python/tasks/greenlets.h"
#include "python/tasks/task_reader.h"

namespace pystack {
namespace {

using python::Inspector;
using python::Interpreter;
using python::Quality;
using python::Thread;
using Check = DumpedStacks::Check;
using Detail = python::TaskReader::Detail;

// Limits on what is read during a pause, or in the few milliseconds after a sample. The rest is read later, and then
// checked against changes.
constexpr std::size_t kMaxTasksInPause = 200;
constexpr std::uint64_t kMaxLooksInPause = 512 << 10;
constexpr std::size_t kMaxKernelReadsInPause = 64;

constexpr int kMaxSamples = 8;

constexpr std::chrono::milliseconds kTimeToFallAsleep{15};
constexpr std::chrono::microseconds kPollPeriod{500};

class Dumper {
 public:
  Dumper(PythonProcess& process, const DumpRequest& request)
      : process_(process), target_(process.target()), request_(request), stacks_(request) {}

  Read<Dump> run() && {
    // The first sample teaches each `Mirror` which ranges to copy, so that the second needs only one read.
    for (const auto& interpreter : interpreters()) interpreter->distrust_list();
    TRY(process_.sample());
    has_few_tasks_ = request_.tasks && preload_tasks();
    ask_kernel_first();
    if (request_.waits) find_waiters_for_gil();

    TRY(request_.pause ? read_paused() : read_running());
    inspect_the_rest();
    add_threads();
    if (request_.tasks && !has_few_tasks_) read_tasks();
    if (request_.tasks) add_tasks();
    if (request_.waits) link_pools(live_stacks(), dump_);
    if (request_.waits && !interpreters().empty()) dump_.rank = rank_of(*interpreters().back());
    TRY(std::move(recheck_).take(process_, request_, dump_));
    if (request_.native) TRY(add_native_frames(process_, request_, dump_));
    return std::move(*this).finish();
  }

 private:
  // What we have learned about a thread, apart from its stack.
  struct Seen {
    std::optional<StackId> first_stack;  // Its stack at the first sample, if that was complete.
    KernelWait kernel;
    std::uint64_t gil_switches = 0;  // At the first sample.
    std::optional<std::uint64_t> run_counter = {};
    bool has_moved = false;  // Its stack changed between the two samples.
    bool is_inspected = false;
    bool needs_recheck = false;
    bool was_active = false;  // It ran at some time while the samples were taken.
    bool has_woken = false;   // It woke after the second sample, so `kernel` may describe a later wait.
    DumpedStack stack = {};
    std::optional<python::Wait> wait = {};
    python::Holdings holdings = {};
    std::vector<python::LiveFrame> frames = {};
    std::uint32_t index = 0;  // Its index in `Dump::threads`.
  };

  [[nodiscard]] const std::vector<std::unique_ptr<Interpreter>>& interpreters() const {
    return process_.runtime().interpreters();
  }

  void warn(std::string warning) { dump_.warnings.push_back(std::move(warning)); }

  KernelWait ask_kernel(const Thread& thread) {
    const Pid tid = thread.tid().value_or(0);
    KernelWait wait = request_.waits ? target_.kernel_wait(tid) : KernelWait();
    if (wait.kind == KernelWait::Kind::Unknown && target_.is_running(tid)) wait.kind = KernelWait::Kind::None;
    return wait;
  }

  Read<void> read_paused() {
    TRY_SET(const bool paused, process_.sample_paused([&](std::span<const Pid> stopped) {
      read_what_will_move(stopped);
      if (has_few_tasks_) read_tasks();
    }));
    if (!paused) warn("read without a pause: the process is traced already, would not stop, or could be harmed");
    return {};
  }

  // A dump has only one sample to show, so it is worth a few retries to get every stack complete.
  Read<void> read_running() {
    bool is_whole = false;
    for (int samples = 0; !is_whole && samples < kMaxSamples; ++samples) {
      TRY(process_.sample());
      is_whole = true;
      process_.for_each_thread([&](const Interpreter& /*interpreter*/, const Thread& thread) {
        is_whole = is_whole && (thread.quality() == Quality::Whole || thread.quality() == Quality::Broken);
      });
    }
    if (has_few_tasks_) read_tasks();
    read_what_will_move({});
    return {};
  }

  // The process counts as stopped only if every thread is stopped for the same reason.
  void find_stop_reason() {
    std::optional<StopReason> common;
    process_.for_each_thread([&](const Interpreter& /*interpreter*/, const Thread& thread) {
      const Pid tid = thread.tid().value_or(0);
      if (common == StopReason::None || tid == 0 || target_.has_ended(tid)) return;
      const StopReason stop_reason = target_.stop_reason_of(tid);
      common = common.value_or(stop_reason) == stop_reason ? stop_reason : StopReason::None;
    });
    dump_.stop_reason = common.value_or(StopReason::None);
  }

  // Asks the kernel what each thread waits for. This must precede any pause, which would change the answers.
  void ask_kernel_first() {
    if (request_.waits) find_stop_reason();
    process_.for_each_thread([&](const Interpreter& interpreter, const Thread& thread) {
      const auto stack = thread.quality() == Quality::Whole ? std::optional(thread.stack()) : std::nullopt;
      Seen& seen = seen_[thread.address()] = {stack, ask_kernel(thread), interpreter.gil_switches()};
      if (seen.kernel.kind == KernelWait::Kind::Futex) seen.run_counter = target_.run_counter(thread.tid().value_or(0));
    });
  }

  // A thread that waits for the GIL wakes every 5 ms to request it, and on a busy machine then queues for a CPU, so it
  // may look as if it runs. Poll such threads briefly, to see whether they go back to waiting for the GIL.
  void find_waiters_for_gil() {
    std::vector<std::pair<const Interpreter*, const Thread*>> awake;
    process_.for_each_thread([&](const Interpreter& interpreter, const Thread& thread) {
      if (seen_[thread.address()].kernel.kind == KernelWait::Kind::None && interpreter.is_gil_held_against(thread))
        awake.emplace_back(&interpreter, &thread);
    });
    const auto deadline = std::chrono::steady_clock::now() + kTimeToFallAsleep;
    while (!awake.empty() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(kPollPeriod);
      std::erase_if(awake, [&](const auto& next) {
        const KernelWait wait = ask_kernel(*next.second);
        if (waits_for_gil(wait, *next.first)) seen_[next.second->address()].kernel = wait;
        return wait.kind != KernelWait::Kind::None;
      });
    }
  }

  // Returns whether the tasks are few and small enough to be read right after the sample. Its trial read also caches
  // their code objects.
  bool preload_tasks() {
    if (interpreters().size() != 1 || interpreters()[0]->tasks().has_more_than(kMaxTasksInPause)) return false;
    python::TaskReader& tasks = interpreters()[0]->tasks();
    const std::uint64_t looks = tasks.looks();
    tasks.read(Detail::StacksAndHoldings);
    return tasks.looks() - looks <= kMaxLooksInPause;
  }

  // Whether the thread was running when we asked the kernel, or was waiting for a GIL that has changed hands since.
  static bool could_run(const Interpreter& interpreter, const Thread& thread, const Seen& seen) {
    const bool is_gil_kept = interpreter.is_gil_held_against(thread) && interpreter.gil_switches() == seen.gil_switches;
    return seen.kernel.kind == KernelWait::Kind::None || (waits_for_gil(seen.kernel, interpreter) && !is_gil_kept);
  }

  void read_what_will_move(std::span<const Pid> stopped) {
    std::size_t kernel_reads = 0;
    process_.for_each_thread([&](Interpreter& interpreter, const Thread& thread) {
      Seen& seen = seen_[thread.address()];
      const bool is_stopped = std::find(stopped.begin(), stopped.end(), thread.tid()) != stopped.end();
      const bool has_moved = seen.has_moved = seen.first_stack && seen.first_stack != thread.stack();
      const bool was_about_to_run = could_run(interpreter, thread, seen);
      seen.was_active = has_moved || was_about_to_run || interpreter.runs_python(thread);
      if (is_stopped || interpreter.runs_python(thread)) {
        if (has_moved || was_about_to_run) seen.kernel = {KernelWait::Kind::None};
        if (is_stopped && thread.chain().size() <= kMaxFramesInPause) inspect(interpreter, thread, seen);
      } else if (has_moved || was_about_to_run) {
        const bool has_time = stopped.empty() || ++kernel_reads <= kMaxKernelReadsInPause;
        if (has_time || has_moved) seen.kernel = has_time ? ask_kernel(thread) : KernelWait();
      }
    });
  }

  Inspector& inspector_of(Interpreter& interpreter) {
    return inspectors_.try_emplace(&interpreter, interpreter.objects(), interpreter.codes()).first->second;
  }

  void inspect(Interpreter& interpreter, const Thread& thread, Seen& seen, Check check = Check::Now) {
    Inspector& inspector = inspector_of(interpreter);
    seen.is_inspected = true;
    seen.stack = stacks_.of(thread, inspector.variables, check);
    if (!request_.waits || thread.quality() == Quality::Lost) return;
    const std::vector<python::LiveFrame> frames = python::live_frames(thread.chain().frames());
    if (seen.kernel.kind != KernelWait::Kind::None) seen.wait = inspector.waits.wait_of(frames, seen.kernel);
    seen.holdings = inspector.waits.holdings_of(frames);
  }

  // Checks that the frames have not moved since the sample. If one has, its present variables say nothing about the
  // sampled stack, so the locks held from that frame on are dropped.
  void check_inspection(Interpreter& interpreter, const Thread& thread, Seen& seen) {
    if (!request_.waits || thread.quality() == Quality::Lost) return;
    Inspector& inspector = inspector_of(interpreter);
    const std::vector<python::LiveFrame> frames = python::live_frames(thread.chain().frames());
    // A loop may bring a frame back to the same instruction, so a thread that was active must sleep throughout this
    // check.
    const Pid tid = thread.tid().value_or(0);
    const bool must_sleep = seen.was_active && !waits_for_gil(seen.kernel, interpreter);
    const std::optional<std::uint64_t> counter = must_sleep ? target_.run_counter(tid) : std::nullopt;
    if (must_sleep) interpreter.objects().memory().forget();
    const auto moved = std::find_if_not(frames.begin(), frames.end(),
                                        [&](const auto& frame) { return inspector.variables.is_unmoved(frame); });
    seen.has_woken =
        must_sleep && (!counter || ask_kernel(thread) != seen.kernel || target_.run_counter(tid) != counter);
    if (moved == frames.end()) return;
    seen.has_woken = true;
    seen.holdings = inspector.waits.holdings_of({frames.begin(), moved});
  }

  void inspect_the_rest() {
    std::vector<std::pair<Interpreter*, const Thread*>> rest;
    process_.for_each_thread([&](Interpreter& interpreter, const Thread& thread) {
      Seen& seen = seen_[thread.address()];
      if (seen.is_inspected) return;
      if (seen.kernel.kind != KernelWait::Kind::None) return void(rest.emplace_back(&interpreter, &thread));
      interpreter.objects().memory().forget();
      inspect(interpreter, thread, seen, Check::Later);
      seen.needs_recheck = request_.locals || !seen.holdings.objects.empty();
    });
    for (const auto& [interpreter, thread] : rest) inspect(*interpreter, *thread, seen_[thread->address()]);
    if (!rest.empty()) rest[0].first->objects().memory().forget();
    for (const auto& [interpreter, thread] : rest) check_inspection(*interpreter, *thread, seen_[thread->address()]);
  }

  void name_mutex(DumpedWait& wait) {
    const std::optional<Pid> owner = owner_of_mutex(wait.kernel, target_);
    if (!owner) return;
    if (*owner == 0) wait.owner = kEndedThread;
    process_.for_each_thread([&](const Interpreter& /*interpreter*/, const Thread& thread) {
      if (*owner != 0 && thread.tid() == owner) wait.owner = thread.state().ident;
    });
    wait.what = "for a mutex of native code";
    wait.object = wait.kernel.address;
    if (wait.owner != 0) wait.kind = WaitKind::Lock;
    if (wait.owner == 0) wait.what += fmt::format(" held by thread {}, which runs no Python", *owner);
  }

  std::optional<DumpedWait> wait_of(const Interpreter& interpreter, const Thread& thread, const Seen& seen) {
    if (!request_.waits || seen.kernel.kind == KernelWait::Kind::None) return std::nullopt;
    // A wait that ended while we read. It is marked as polling, so that a busy event loop is not reported as blocked.
    DumpedWait brief{.kind = WaitKind::Other, .what = "only for a moment", .is_polling = true};
    if (seen.has_woken) return brief;
    if (waits_for_gil(seen.kernel, interpreter)) {
      if (interpreter.holds_gil(thread)) return brief;
      return describe_wait(python::Wait{WaitKind::Gil, "the GIL", interpreter.gil()}, seen.kernel, target_,
                           request_.secrets);
    }
    DumpedWait wait = describe_wait(seen.wait, seen.kernel, target_, request_.secrets);
    wait.run_counter = seen.run_counter;
    if (!seen.wait) name_mutex(wait);
    if (wait.kind != WaitKind::Lock && wait.kind != WaitKind::Semaphore && wait.kind != WaitKind::Join &&
        wait.kind != WaitKind::Future)
      return wait;
    // A wait is matched with a holder only if it lasted from before the stacks were read until after. Otherwise we
    // could report a deadlock that never existed.
    const bool has_lasted = ask_kernel(thread) == seen.kernel && seen.run_counter &&
                            target_.run_counter(thread.tid().value_or(0)) == seen.run_counter &&
                            (seen.run_counter != 0U || !seen.has_moved);
    return has_lasted || seen.kernel.kind != KernelWait::Kind::Futex ? wait : brief;
  }

  void add_requests(Interpreter& interpreter, std::span<const python::LiveFrame> frames, Activity& activity) {
    if (request_.waits) activity.requests = lasting_requests(inspector_of(interpreter), frames, request_.secrets);
  }

  void add_threads() {
    const Interpreter* named = nullptr;
    IntegerMap<std::string> names;
    process_.for_each_thread([&](Interpreter& interpreter, const Thread& thread) {
      if (std::exchange(named, &interpreter) != &interpreter) names = process_.thread_names(interpreter);
      const auto name = names.find(thread.state().ident);
      Seen& seen = seen_[thread.address()];
      seen.index = static_cast<std::uint32_t>(dump_.threads.size());
      if (seen.needs_recheck) recheck_.add(thread, seen.index);
      if (interpreter.holds_gil(thread)) seen.holdings.objects.push_back(interpreter.gil());
      dump_.threads.push_back(
          {{seen.stack.frames, error_of(thread.quality()), seen.kernel.kind == KernelWait::Kind::None,
            wait_of(interpreter, thread, seen), std::move(seen.holdings.objects), std::move(seen.stack.locals)},
           thread.tid().value_or(0),
           name == names.end() ? std::nullopt : std::optional(name->second),
           interpreter.id(),
           interpreter.holds_gil(thread),
           thread.state().ident});
      DumpedThread& dumped = dump_.threads.back();
      if (thread.quality() != Quality::Lost && request_.waits) {
        seen.frames = python::live_frames(thread.chain().frames());
        add_requests(interpreter, seen.frames, dumped);
        if (dumped.wait && std::ranges::count(dumped.holds, dumped.wait->object) > 0 &&
            python::is_in_signal_handler(inspector_of(interpreter).variables, seen.frames))
          dumped.wait->what.insert(0, "in a signal handler ");
        dumped.is_idle = dumped.wait && dumped.wait->kind != WaitKind::Gil &&
                         python::state_of_wait(seen.frames, seen.wait, seen.kernel) == State::Idle;
      }
      apply_stop_reason(dumped.wait, seen.kernel, dump_.stop_reason);
      dumped.has_ended = target_.has_ended(dumped.tid);
      if (dumped.has_ended) dumped.wait.reset();
    });
  }

  void read_tasks() {
    for (auto interpreter = interpreters().rbegin(); interpreter != interpreters().rend(); ++interpreter) {
      task_lists_.emplace_back(interpreter->get(), (*interpreter)->tasks().read(Detail::StacksAndHoldings));
    }
  }

  void add_task(python::Task& task, Interpreter& interpreter, std::uint32_t first_index) {
    DumpedTask& dumped = dump_.tasks.emplace_back();
    dumped.frames = stacks_.of(task.frames);
    dumped.error = task.error != nullptr ? task.error
                   : task.lacks_awaiter  ? "its awaiter moved on while they were read"
                                         : "";
    dumped.running = task.is_running;
    if (task.wait) {
      dumped.wait = describe_wait(task.wait, {}, target_, request_.secrets);
      dumped.wait->is_timed = task.holdings.has_deadline || task.wait->is_timed;
    }
    dumped.holds = std::move(task.holdings.objects);
    add_requests(interpreter, task.frames, dumped);
    if (request_.waits && task.wait) {
      const auto [entry, is_new] = idle_stacks_.try_emplace(reinterpret_cast<std::uintptr_t>(dumped.frames.get()));
      if (is_new) entry.value() = python::state_of_wait(task.frames, task.wait, {}) == State::Idle;
      dumped.is_idle = entry->second;
    }
    dumped.id = task.address;
    dumped.has_deadline = task.holdings.has_deadline;
    dumped.name = std::move(task.name);
    dumped.is_greenlet = task.is_greenlet;
    dumped.interpreter = interpreter.id();
    if (task.thread != nullptr && task.thread->tid()) dumped.thread = seen_[task.thread->address()].index;
    dumped.awaiters = std::move(task.awaiters);
    for (python::Awaiter& awaiter : dumped.awaiters) awaiter.task += first_index;
  }

  void add_tasks() {
    std::vector<LiveTask> live;
    for (auto& [interpreter, list] : task_lists_) {
      if (request_.greenlets) {
        interpreter->greenlets().search();
        interpreter->greenlets().add_to(list);
      }
      const auto first_index = static_cast<std::uint32_t>(dump_.tasks.size());
      dump_.tasks.reserve(first_index + list.tasks.size());
      for (python::Task& task : list.tasks) {
        add_task(task, *interpreter, first_index);
        if (request_.locals) live.push_back({interpreter, task.frames});
      }
      for (const char* warning : list.warnings) warn(warning);
    }
    if (request_.locals) read_task_locals(dump_.tasks, live, request_, stacks_.locals());
  }

  std::vector<LiveStack> live_stacks() {
    std::vector<LiveStack> stacks;
    process_.for_each_thread([&](Interpreter& interpreter, const Thread& thread) {
      stacks.push_back({&inspector_of(interpreter), seen_[thread.address()].frames});
    });
    for (const auto& [interpreter, list] : task_lists_) {
      Inspector& inspector = inspector_of(*interpreter);
      for (const python::Task& task : list.tasks) stacks.push_back({&inspector, task.frames});
    }
    return stacks;
  }

  Dump finish() && {
    const python::Version& version = process_.runtime().version();
    dump_.pid = target_.pid();
    dump_.command_line = target_.command_line(request_.secrets);
    dump_.python = version.text();
    dump_.free_threaded = version.free_threaded;
    if (std::optional<std::string> warning = python::warning_about(version)) warn(std::move(*warning));
    dump_.has_locals = request_.locals;
    dump_.signal = target_.fatal_signal();
    for (const auto& interpreter : interpreters()) {
      interpreter->objects().memory().release();  // The process may stay attached, beside thousands of others.
      if (!interpreter->lacks_threads()) continue;
      warn(fmt::format("threads may be missing: the list of interpreter {} breaks off", interpreter->id()));
    }
    if (interpreters().size() == python::Runtime::kMaxInterpreters && interpreters().back()->next() != 0) {
      warn("only the newest 16,384 interpreters were read");
    }
    if (stacks_.locals().has_left_out_some())
      warn("some frames lack their locals: there are more than can be read in 10 s, or kept in 512 MiB");
    for (std::string& warning : target_.warnings()) warn(std::move(warning));
    return std::move(dump_);
  }

  PythonProcess& process_;
  Target& target_;
  const DumpRequest& request_;
  DumpedStacks stacks_;
  IntegerMap<Seen> seen_;         // Keyed by the address of the PyThreadState.
  IntegerMap<bool> idle_stacks_;  // Keyed by the address of the `Frames`, which like tasks share.
  Recheck recheck_;
  bool has_few_tasks_ = false;
  std::vector<std::pair<Interpreter*, python::TaskList>> task_lists_;
  std::map<const Interpreter*, Inspector> inspectors_;
  Dump dump_;
};

}  // namespace

Result<Dump> take_dump(PythonProcess& process, const DumpRequest& request) {
  if (request.native) TRY(process.check_unwindable());
  Read<Dump> dump = Dumper(process, request).run();
  if (!dump) return tl::make_unexpected(process.target().error_for(dump.error()));
  if (process.target().was_replaced()) return tl::make_unexpected(no_such_process(dump->pid));
  return std::move(*dump);
}

}  // namespace pystack
