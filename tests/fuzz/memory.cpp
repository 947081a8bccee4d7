// The walks through the memory of a real interpreter.
#include <cstdlib>
#include <sstream>

#include "dump/capture/dump.h"
#include "dump/render/dump_json.h"
#include "dump/render/dump_text.h"
#include "fuzz/damaged_process.h"
#include "fuzz/targets.h"
#include "platform/platform.h"
#include "python/layout/read_layout.h"
#include "record/process_sampler.h"
#include "record/sinks/profile_sink.h"
#include "record/sinks/stall_watch.h"

namespace pystack::fuzz {
namespace {

struct StillClock final : Clock {
  [[nodiscard]] Instant now() const override { return {}; }
  bool sleep_until(Instant /*instant*/) override { return true; }
};

// One process with one input's changes.
struct Trial {
  Original& original;
  python::FoundRuntime runtime;
  Input changes;
  Profile profile = {};

  std::unique_ptr<PythonProcess> attach() {
    return std::make_unique<PythonProcess>(std::make_unique<DamagedProcess>(original, changes), runtime,
                                           profile.stacks);
  }

  void record(const RecorderOptions& options) {
    const std::unique_ptr<PythonProcess> process = attach();
    StillClock clock;
    TagValues tag_values(profile.tags);
    CallBook calls(profile);
    ProcessSampler sampler(*process, {clock, options, profile, tag_values, calls, nullptr, true});
    ProfileSink sink(profile, calls);
    StallWatch watch(std::chrono::seconds(1), std::chrono::milliseconds(1), [](const Stall& /*stall*/) {});
    for (int second = 0; second < 3; ++second) {
      const Instant now{std::chrono::seconds(second)};
      const Tick tick{now, now, now + std::chrono::seconds(1)};
      calls.begin_tick(tick);
      const std::span<const Sample> samples = sampler.sample(tick).value_or(std::span<const Sample>());
      sink.add(tick, *process, samples);
      watch.add(tick, *process, samples);
    }
    sink.flush();
    watch.remove(*process);
    expect(!changes.empty() || profile.total().samples > 0, "a sound process gives no samples");
  }

  void dump(const DumpRequest& request, bool with_heap = false) {
    const std::unique_ptr<PythonProcess> process = attach();
    Result<Dump> taken = take_dump(*process, request);
    if (taken && with_heap) add_heap(*process, *taken);
    expect(!changes.empty() || (taken && !taken->threads.empty() && taken->tasks.empty() != request.tasks),
           "a sound process gives no dump");
    if (!taken) return;
    const WaitNetwork network({&*taken, 1});
    const Verdict verdict = verdict_on(network);
    std::ostringstream out;
    write_dump_text(network, verdict, {}, out);
    write_dump_json(network, verdict, out);
    expect(out.str().find('\x1b') == std::string::npos, "a name has become an escape sequence");
  }
};

using Job = void (*)(Trial);

// One process, and the words of it that the job reads.
struct Subject {
  Subject(Pid pid, Job job)
      : original(platform::process_tree()->open(pid).value()),
        runtime(python::find_runtime(original.process()).value()) {
    original.begin_learning();
    job({original, runtime, {}});
    original.end_learning();
  }

  Original original;
  python::FoundRuntime runtime;
};

// The first byte chooses the process.
template <Job job>
void run(Input input) {
  static std::vector<Subject> subjects = [] {
    std::vector<Subject> all;
    const char* list = std::getenv("PYSTACK_FUZZ_PIDS");
    std::istringstream pids(list == nullptr ? "" : list);
    for (Pid pid = 0; pids >> pid;) all.emplace_back(pid, job);
    expect(!all.empty(), "PYSTACK_FUZZ_PIDS names no process");
    return all;
  }();
  if (input.empty()) return;
  Subject& subject = subjects[std::to_integer<std::size_t>(input[0]) % subjects.size()];
  job({subject.original, subject.runtime, input.subspan(1)});
}

// Only what leads to the layout is damaged. One that is accepted is then used.
void use_layout(Trial trial) {
  DamagedProcess process(trial.original, trial.changes);
  PageCache memory(process);
  memory.load({}, 8 * kWord);
  const Result<python::Layout> layout = python::read_layout(memory, trial.runtime.address);
  expect(!trial.changes.empty() || layout, "a sound process has no layout");
  if (!layout || trial.changes.empty()) return;
  trial.runtime.layout = *layout;
  trial.dump({.pause = false, .locals = true, .secrets = Secrets::Shown});
}

RecorderOptions with_every_tag() {
  RecorderOptions options;
  options.tells_threads_apart = options.reads_states = true;
  options.optional_tags = {kOptionalTags.begin(), kOptionalTags.end()};
  options.variable_tags = {{"variable", "*", "self.name"}, {"context", {}, "trace"}};
  options.timed_functions = {"*"};
  return options;
}

void sample_threads(Trial trial) { trial.record(with_every_tag()); }

void dump_locals(Trial trial) { trial.dump({.pause = true, .tasks = false, .locals = true}); }

void dump_heap(Trial trial) { trial.dump({.pause = true, .tasks = false}, true); }

void dump_and_sample_tasks(Trial trial) {
  trial.dump({});
  RecorderOptions options = with_every_tag();
  options.tasks = true;
  trial.record(options);
}

}  // namespace

void offsets(Input input) { run<use_layout>(input); }
void walk(Input input) { run<sample_threads>(input); }
void objects(Input input) { run<dump_locals>(input); }
void heap(Input input) { run<dump_heap>(input); }
void tasks(Input input) { run<dump_and_sample_tasks>(input); }

}  // namespace pystack::fuzz
