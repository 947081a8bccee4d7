#include "cli/commands/dump_taker.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/warning.h"
#include "platform/kernel_views.h"
#include "snapshot/family.h"
#include "target/hints.h"

namespace pystack::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds kTimeForProcess = 30s;
constexpr std::chrono::seconds kTimeWithDownloads = 1h;

}  // namespace

std::string time_now() { return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(std::time(nullptr))); }

// After reading the sources of one process has timed out, we skip the sources of the remaining processes.
void DumpTaker::add_sources(const SourceFinder& finder, Dump& dump) {
  if (source_warning_) return dump.warnings.push_back(*source_warning_);
  if (!finder.fill(dump, texts_)) source_warning_ = dump.warnings.back();
}

// A job keeps running after its time limit, so it shares the ownership of all that it uses.
Result<void> DumpTaker::add(Pid pid) {
  if (read_.contains(pid)) return {};
  DumpRequest& request = options_.request;
  const auto attachment = std::make_shared<Attachment>();
  const auto taken = std::make_shared<Result<Dump>>();
  if (request.native && !request.catalog)
    request.catalog = std::make_shared<native::Catalog>(request.native->fetch_debug_file);
  const auto limit = request.native && request.native->fetch_debug_file ? kTimeWithDownloads : kTimeForProcess;
  const bool ended =
      platform::run_within(limit, [attachment, taken, pid, tree = tree_, runtimes = runtimes_, options = options_] {
        *taken = PythonProcess::attach(*tree, pid, attachment->stacks, runtimes.get())
                     .and_then([&](std::unique_ptr<PythonProcess> process) {
                       attachment->python = std::move(process);
                       return take_dump(*attachment->python, options.request);
                     });
        if (*taken && options.lists_subprocesses)
          (*taken)->unread_pythons = some_python_descendants(*tree, (*taken)->pid);
      });
  if (!ended) {
    request.catalog.reset();  // The job still uses it.
    return fail(
        ErrorKind::File,
        fmt::format(
            "process {0} was not read within {1} s. If it is very large or the machine is busy, save a core with "
            "`gcore {0}` and give that to --core, which has no time limit. If the kernel holds it, "
            "`cat /proc/{0}/stack` on Linux shows where.",
            pid, limit.count()));
  }
  TRY_SET(Dump dump, std::move(*taken));
  dump.time = time_now();
  // Deduplicate by `dump.pid`, since `pid` may be the id of a thread.
  if (!read_.insert(dump.pid).second) return {};
  if (options_.sources) {
    SourceFinder finder;
    finder.watch(dump.pid);
    add_sources(finder, dump);
  }
  live_.dumps.push_back(std::move(dump));
  live_.attachments.push_back(attachment);
  return {};
}

void DumpTaker::add_heap_in_time(const std::shared_ptr<Attachment>& attachment, Dump& dump) {
  const auto found = std::make_shared<Dump>();
  const auto job = [attachment, found] { add_heap(*attachment->python, *found); };
  if (!platform::run_within(python::kTimeForCensus + kTimeForProcess, job)) {
    dump.warnings.emplace_back("its heap was not read, since its memory did not answer in time");
    return;
  }
  dump.heap = std::move(found->heap);
  dump.warnings.insert(dump.warnings.end(), found->warnings.begin(), found->warnings.end());
}

Result<Dump> DumpTaker::dump_of_core(const CoreOptions& core) {
  StackTable stacks;
  TRY_SET(std::unique_ptr<Target> target, open_core(core, platform::file_access()));
  TRY_SET(const python::FoundRuntime found, python::find_runtime(*target));
  PythonProcess process(std::move(target), found, stacks);
  DumpRequest request = options_.request;
  request.pause = true;  // A core's threads do not move, so they are read like paused ones.
  TRY_SET(Dump dump, take_dump(process, request));
  if (options_.heap) add_heap(process, dump);
  if (options_.sources) {
    SourceFinder finder;
    finder.watch(core, process.target().account());
    add_sources(finder, dump);
  }
  return dump;
}

bool DumpTaker::add_if_python(Pid pid) {
  const Result<void> added = add(pid);
  const bool is_python =
      added || (added.error().kind != ErrorKind::NotPython && added.error().kind != ErrorKind::NoSuchProcess);
  if (!added && is_python && added.error().kind != ErrorKind::NotRunning) note_(added.error());
  return is_python;
}

bool DumpTaker::add_descendants(Pid pid) {
  bool any = false;
  if (!options_.subprocesses) return any;
  const std::vector<Pid> descendants = descendants_of(*tree_, pid);
  if (descendants.size() >= kMaxDescendants) warn("the search ended after 4,096 descendants. Name others with --pid.");
  for (const Pid descendant : descendants) any = add_if_python(descendant) || any;
  return any;
}

void DumpTaker::add_named(Pid pid) {
  const Result<void> added = add(tree_->meant_by(pid));
  const bool has_python = add_descendants(pid);
  if (added || (has_python && added.error().kind == ErrorKind::NotPython)) return;
  note_(with_python_descendants(added.error(), *tree_, pid));
}

void DumpTaker::add_matching(const std::string& pattern) {
  const auto found = std::make_shared<Result<std::vector<Pid>>>();
  if (!platform::run_within(kTimeForProcess, [found, pattern, tree = tree_] { *found = tree->matching(pattern); })) {
    return note_(
        {ErrorKind::File, "the command line of some process did not answer in time. Use --pid in place of --match."});
  }
  if (!*found) return note_(found->error());
  bool any = false;
  for (const Pid pid : **found) {
    any = add_if_python(pid) || any;
    any = add_descendants(pid) || any;
  }
  if (any) return;
  note_({ErrorKind::NoSuchProcess, fmt::format("no Python process has a command line that matches {}. {}",
                                               printable(pattern), how_to_list_pythons())});
}

std::vector<Dump> DumpTaker::finish() && {
  for (const std::string& warning : tree_->warnings()) warn(warning);
  const auto live = std::make_shared<LiveDumps>(std::exchange(live_, {}));
  std::vector<Pid> pids(live->dumps.size());
  std::ranges::transform(live->dumps, pids.begin(), &Dump::pid);
  const bool ended = platform::run_within(kTimeForProcess + options_.look, [live, tree = tree_, options = options_] {
    investigate(*live, *tree, *platform::kernel_view(), options.look, options.request.secrets);
  });
  if (!ended) {  // The job still has the dumps, so they are taken again.
    read_.clear();
    runtimes_ = std::make_shared<KnownRuntimes>();
    for (const Pid pid : pids) add_if_python(pid);
  }
  LiveDumps& taken = ended ? *live : live_;
  std::vector<Dump> dumps = std::move(taken.dumps);
  for (std::size_t index = 0; index < dumps.size() && options_.heap; ++index) {
    if (!dumps[index].is_related) add_heap_in_time(taken.attachments[index], dumps[index]);
  }
  const std::string host = platform::host_name();
  for (Dump& dump : dumps) {
    dump.host = host;
    if (!ended) dump.warnings.emplace_back("its waits were not followed, since some process did not answer in time");
    if (!dump.is_related) continue;
    dump.time = time_now();
    if (!options_.sources || dump.python.empty()) continue;
    SourceFinder finder;
    finder.watch(dump.pid);
    add_sources(finder, dump);
  }
  for (Dump& dump : dumps) std::erase_if(dump.unread_pythons, [&](Pid pid) { return read_.contains(pid); });
  return dumps;
}

}  // namespace pystack::cli
