#include "cli/commands/dump.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/warning.h"
#include "cli/exit_status.h"
#include "dump/render/dump_json.h"
#include "dump/render/dump_text.h"
#include "dump/render/folding.h"
#include "platform/platform.h"
#include "snapshot/family.h"
#include "snapshot/known_runtimes.h"
#include "sources/source_finder.h"
#include "target/hints.h"

namespace pystack::cli {
namespace {

using namespace std::chrono_literals;

// Time limits are needed because the target's memory and files may be backed by a file system that hangs.
constexpr std::chrono::seconds kTimeForProcess = 30s;
constexpr std::chrono::seconds kTimeWithDownloads = 1h;

// The state of the job that reads one process. The job shares ownership of it, since it keeps running after a timeout.
struct Reading {
  StackTable stacks;
  std::unique_ptr<PythonProcess> process;
  Result<Dump> dump;
};

class Dumps {
 public:
  explicit Dumps(const DumpOptions& options) : options_(options) {
    request_.pause = options.blocking;
    request_.native = options.native;
    request_.locals = options.locals;
    if (!options.json && !options.full) request_.hidden_in_summary = folded_frames;
    request_.secrets = options.secrets;
  }

  int run() {
    if (const Result<void> added = options_.core.path.empty() ? Result<void>() : add_core(); !added)
      note(added.error());
    for (const Pid pid : options_.pids) add_named(pid);
    for (const std::string& pattern : options_.patterns) add_matching(pattern);
    for (const std::string& warning : tree_->warnings()) warn(warning);
    for (Dump& dump : dumps_) std::erase_if(dump.unread_pythons, [&](Pid pid) { return read_.contains(pid); });
    if (const Result<void> printed = print(); !printed) note(printed.error());
    return status_;
  }

 private:
  void note(const Error& error) {
    const int status = report(error);
    if (status_ == 0) status_ = status;
  }

  // After reading the sources of one process has timed out, we skip the sources of the remaining processes.
  void add_sources(const SourceFinder& finder, Dump& dump) {
    if (source_warning_) return dump.warnings.push_back(*source_warning_);
    if (!finder.fill(dump, texts_)) source_warning_ = dump.warnings.back();
  }

  Result<void> add(Pid pid) {
    if (read_.contains(pid)) return {};
    const auto reading = std::make_shared<Reading>();
    if (request_.native && !request_.catalog)
      request_.catalog = std::make_shared<native::Catalog>(request_.native->fetch_debug_file);
    const auto limit = request_.native && request_.native->fetch_debug_file ? kTimeWithDownloads : kTimeForProcess;
    const bool ended = platform::run_within(limit, [reading, pid, tree = tree_, runtimes = runtimes_,
                                                    request = request_, is_alone = !options_.subprocesses] {
      reading->dump = PythonProcess::attach(*tree, pid, reading->stacks, runtimes.get())
                          .and_then([&](std::unique_ptr<PythonProcess> process) {
                            reading->process = std::move(process);
                            return take_dump(*reading->process, request);
                          });
      if (reading->dump && is_alone) reading->dump->unread_pythons = some_python_descendants(*tree, reading->dump->pid);
    });
    if (!ended) {
      request_.catalog.reset();  // The job still uses it.
      return fail(
          ErrorKind::File,
          fmt::format(
              "process {0} was not read within {1} s. If it is very large or the machine is busy, save a core with "
              "`gcore {0}` and give that to --core, which has no time limit. If the kernel holds it, "
              "`cat /proc/{0}/stack` on Linux shows where.",
              pid, limit.count()));
    }
    TRY_SET(Dump dump, std::move(reading->dump));
    if (!options_.json) {
      SourceFinder finder;
      finder.watch(dump.pid);
      add_sources(finder, dump);
    }
    // Deduplicate by `dump.pid`, since `pid` may be the id of a thread.
    if (read_.insert(dump.pid).second) dumps_.push_back(std::move(dump));
    return {};
  }

  Result<void> add_core() {
    const auto reading = std::make_shared<Reading>();
    TRY_SET(std::unique_ptr<Target> target, open_core(options_.core, platform::file_access()));
    TRY_SET(const python::FoundRuntime found, python::find_runtime(*target));
    reading->process = std::make_unique<PythonProcess>(std::move(target), found, reading->stacks);
    request_.pause = true;  // A core's threads do not move, so they are read like paused ones.
    TRY_SET(Dump dump, take_dump(*reading->process, request_));
    if (!options_.json) {
      SourceFinder finder;
      finder.watch(options_.core, reading->process->target().account());
      add_sources(finder, dump);
    }
    dumps_.push_back(std::move(dump));
    return {};
  }

  // Dumps a process that the user did not name by pid. It is no error if that has ended or is not Python.
  bool add_if_python(Pid pid) {
    const Result<void> added = add(pid);
    const bool is_python =
        added || (added.error().kind != ErrorKind::NotPython && added.error().kind != ErrorKind::NoSuchProcess);
    if (!added && is_python && added.error().kind != ErrorKind::NotRunning) note(added.error());
    return is_python;
  }

  bool add_descendants(Pid pid) {
    bool any = false;
    if (!options_.subprocesses) return any;
    const std::vector<Pid> descendants = descendants_of(*tree_, pid);
    if (descendants.size() >= kMaxDescendants)
      warn("the search ended after 4,096 descendants. Name others with --pid.");
    for (const Pid descendant : descendants) any = add_if_python(descendant) || any;
    return any;
  }

  void add_named(Pid pid) {
    const Result<void> added = add(tree_->meant_by(pid));
    const bool has_python = add_descendants(pid);
    if (added || (has_python && added.error().kind == ErrorKind::NotPython)) return;
    note(with_python_descendants(added.error(), *tree_, pid));
  }

  void add_matching(const std::string& pattern) {
    const auto found = std::make_shared<Result<std::vector<Pid>>>();
    if (!platform::run_within(kTimeForProcess, [found, pattern, tree = tree_] { *found = tree->matching(pattern); })) {
      return note(
          {ErrorKind::File, "the command line of some process did not answer in time. Use --pid in place of --match."});
    }
    if (!*found) return note(found->error());
    bool any = false;
    for (const Pid pid : **found) {
      any = add_if_python(pid) || any;
      any = add_descendants(pid) || any;
    }
    if (any) return;
    note({ErrorKind::NoSuchProcess, fmt::format("no Python process has a command line that matches {}. {}",
                                                printable(pattern), how_to_list_pythons())});
  }

  [[nodiscard]] Result<void> print() const {
    const std::vector<WaitGraph> graphs(dumps_.begin(), dumps_.end());
    const TextStyle style{platform::shows_colour(), options_.full};
    TRY_SET(const auto output, platform::prepare_output("-"));
    return output->write(
        [&](std::ostream& out) { options_.json ? write_dump_json(graphs, out) : write_dump_text(graphs, style, out); });
  }

  const DumpOptions& options_;
  DumpRequest request_;
  std::shared_ptr<const ProcessTree> tree_ = platform::process_tree();
  std::shared_ptr<KnownRuntimes> runtimes_ = std::make_shared<KnownRuntimes>();
  std::vector<Dump> dumps_;
  std::set<Pid> read_;
  std::shared_ptr<SourceTexts> texts_ = std::make_shared<SourceTexts>(options_.secrets, 0);
  std::optional<std::string> source_warning_;
  int status_ = 0;
};

}  // namespace

int dump(const DumpOptions& options) {
  platform::expect_burst_of_allocations();
  return Dumps(options).run();
}

}  // namespace pystack::cli
