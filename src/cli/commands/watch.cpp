#include "cli/commands/watch.h"

#include <fmt/format.h>

#include <deque>
#include <iostream>
#include <thread>

#include "base/text.h"
#include "base/warning.h"
#include "cli/commands/incident_writer.h"
#include "cli/exit_status.h"
#include "dump/diagnosis/verdict.h"
#include "platform/kernel_views.h"

namespace pystack::cli {
namespace {

using namespace std::chrono_literals;
using Reason = watch::Trigger::Reason;

constexpr Duration kCheckPeriod = 200ms;
constexpr Duration kTimeForLastEndings = 30s;
constexpr std::size_t kMostPending = 256;

// Inspections take at most this part of the time, and may be `kInspectionCredit` ahead of that.
constexpr int kInspectionParts = 100;
constexpr Duration kInspectionCredit = 20s;

// Samples on this thread. Dumps and writes take place on another, one at a time.
class WatchCommand {
 public:
  WatchCommand(const WatchOptions& options, Outputs outputs)
      : options_(options),
        outputs_(std::move(outputs)),
        session_(options.session, outputs_),
        monitor_(recorder_, options.session.recorder, options.limits, [this](Pid pid) { return find_ending(pid); }),
        history_(recorder_, options.last) {
    recorder_.add_sink(monitor_);
  }

  int run() {
    const int status = session_.run([&] { return watch(); });
    session_.end(status);
    return status;
  }

 private:
  struct Inspection {
    std::optional<Dump> dump;
    std::vector<std::string> hangs;
    Duration cost{};
  };

  std::optional<Ending> find_ending(Pid pid) {
    if (tree_->image_signature(pid) != 0) return std::nullopt;
    return pid == session_.command_pid() ? Ending{supervisor_.wait_for_command()} : Ending();
  }

  void queue(std::vector<watch::Trigger> triggers, Instant now) {
    if (triggers.empty()) return;
    const watch::History::Periods history = history_.so_far();
    for (watch::Trigger& trigger : triggers) {
      has_command_died_ |= trigger.reason == Reason::Death && trigger.pid == session_.command_pid();
      // The requests that pile up in one process while it waits for its dump have one cause.
      const auto is_same = [&](const PendingIncident& other) {
        return other.trigger.reason == trigger.reason && other.trigger.pid == trigger.pid &&
               other.trigger.what == trigger.what;
      };
      if (std::ranges::any_of(pending_, is_same)) continue;
      if (pending_.size() >= kMostPending) {
        warn(trigger.sentence + ". It gets no incident, since too many wait to be written.");
        continue;
      }
      std::vector<Pid> pids = trigger.reason == Reason::Asked ? monitor_.pids() : std::vector{trigger.pid};
      pending_.push_back({std::move(trigger), std::move(pids), history, now, time_now()});
    }
  }

  static Inspection inspect(Pid pid, Secrets secrets) {
    const Instant start = std::chrono::steady_clock::now();
    DumpTaker taker({.request = {.greenlets = false, .secrets = secrets}}, [](const Error& /*error*/) {});
    taker.add_if_python(pid);
    std::vector<Dump> dumps = std::move(taker).finish();
    Verdict verdict = verdict_on(WaitNetwork(dumps));
    return {dumps.empty() ? std::nullopt : std::optional(std::move(dumps[0])), std::move(verdict.hangs),
            std::chrono::steady_clock::now() - start};
  }

  void take_inspection(Instant now, std::vector<watch::Trigger>& triggers) {
    const Inspection inspection = std::exchange(inspection_, {});
    paid_until_ = std::max(paid_until_, now) + inspection.cost * kInspectionParts;
    if (!inspection.dump) return;
    const Pid pid = inspection.dump->pid;
    for (const std::string& hang : inspection.hangs) {
      if (hangs_[pid].insert(hang).second)
        triggers.push_back({.reason = Reason::Hung,
                            .pid = pid,
                            .sentence = {},
                            .resident_memory = monitor_.resident_memory_of(pid),
                            .hang = hang});
    }
    std::erase_if(hangs_, [&](const auto& entry) { return tree_->image_signature(entry.first) == 0; });
    if (std::optional<watch::Trigger> stuck = monitor_.note_inspection(*inspection.dump, now))
      triggers.push_back(std::move(*stuck));
  }

  void check(Instant now) {
    const bool is_free = !job_.valid() || job_.wait_for(0s) == std::future_status::ready;
    std::vector<watch::Trigger> triggers;
    if (is_free && job_.valid()) job_.get();
    if (is_free) take_inspection(now, triggers);
    std::ranges::move(monitor_.take_triggers(now), std::back_inserter(triggers));
    if (const std::vector<Pid> pids = supervisor_.take_request_to_write() ? monitor_.pids() : std::vector<Pid>();
        !pids.empty()) {
      const Pid pid = std::ranges::count(pids, options_.session.pid) > 0 ? options_.session.pid : pids[0];
      triggers.push_back({Reason::Asked, pid, "", monitor_.resident_memory_of(pid)});
    }
    queue(std::move(triggers), now);
    history_.advance(now);
    if (!is_free) return;
    if (!pending_.empty()) {
      job_ = platform::run_in_background([this, incident = std::move(pending_.front())] { writer_->write(incident); });
      pending_.pop_front();
    } else if (const auto pid = now + kInspectionCredit >= paid_until_ ? monitor_.next_to_inspect(now) : std::nullopt) {
      job_ =
          platform::run_in_background([this, pid] { inspection_ = inspect(*pid, options_.session.recorder.secrets); });
    }
  }

  // The command may fail before its first sample, or be no Python itself.
  void note_failed_command(ProcessHealth& health) {
    const Pid pid = session_.command_pid();
    if (pid == 0 || has_command_died_ || supervisor_.was_signalled() || recorder_.failure()) return;
    std::optional<Ending> ending = health.ending();
    if (!ending || (!ending->status && !ending->signal)) ending = find_ending(pid);
    if (!ending || ending->status == 0) return;
    Dump dump;
    dump.pid = pid;
    dump.command_line = recorder_.profile().recording.subject;
    queue({{.reason = Reason::Death,
            .pid = pid,
            .sentence = watch::describe_ending(pid, *ending),
            .ending = *ending,
            .last_dump = std::move(dump)}},
          supervisor_.now());
  }

  // A signal that ends us reaches a launched command too, whose death is then no incident.
  void finish(ProcessHealth& command) {
    const Instant deadline = supervisor_.now() + kTimeForLastEndings;
    while (!supervisor_.was_signalled() && monitor_.awaits_endings() && supervisor_.now() < deadline) {
      queue(monitor_.take_triggers(supervisor_.now()), supervisor_.now());
      if (monitor_.awaits_endings()) std::this_thread::sleep_for(10ms);
    }
    note_failed_command(command);
    supervisor_.run_interruptibly([&] {
      if (job_.valid()) job_.get();
      for (PendingIncident& incident : pending_) writer_->write(std::move(incident));
      written_ = writer_->written();
      failed_ = writer_->failed();
      writer_.reset();
    });
  }

  Result<void> watch() {
    const std::unique_ptr<ProcessHealth> command = platform::health_of(session_.command_pid());
    writer_.emplace(options_, session_, outputs_);
    while (recorder_.run_until(supervisor_.now() + kCheckPeriod)) check(supervisor_.now());
    finish(*command);
    const std::optional<Error> failure = recorder_.failure();
    if (failure && written_ + failed_ == 0 && !recorder_.has_samples()) return tl::make_unexpected(*failure);
    if (failure) warn("a part of the run was not watched: " + failure->message);
    std::ignore = recorder_.take();
    std::cerr << fmt::format("Incidents: {}\n", with_commas(written_));
    if (failed_ == 0) return {};
    return fail(ErrorKind::File,
                fmt::format("incidents that could not be written whole: {}. The warnings above say why.",
                            with_commas(failed_)));
  }

  const WatchOptions& options_;
  Outputs outputs_;
  Session session_;
  Recorder& recorder_ = session_.recorder();
  platform::Supervisor& supervisor_ = session_.supervisor();
  std::unique_ptr<ProcessTree> tree_ = platform::process_tree();
  watch::Monitor monitor_;
  watch::History history_;
  std::deque<PendingIncident> pending_;
  std::map<Pid, std::set<std::string>> hangs_;  // Those that have been found.
  bool has_command_died_ = false;
  Instant paid_until_;
  std::size_t written_ = 0;
  std::size_t failed_ = 0;

  // These two belong to the job while it runs.
  std::optional<IncidentWriter> writer_;
  Inspection inspection_;
  std::future<void> job_;
};

}  // namespace

int run_watch(const WatchOptions& options) {
  Result<Outputs> outputs = IncidentWriter::prepare(options.folder);
  if (!outputs) return report(outputs.error(), !options.session.command.empty());
  return WatchCommand(options, std::move(*outputs)).run();
}

}  // namespace pystack::cli
