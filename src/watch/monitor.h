#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "record/recorder.h"
#include "record/sinks/stall_watch.h"
#include "watch/last_stacks.h"
#include "watch/trigger.h"

namespace pystack::watch {

struct Limits {
  Duration stuck = std::chrono::seconds(30);
  std::optional<std::uint64_t> memory;  // Resident bytes of one process.
};

// Such as "Process 4250 was killed by SIGKILL".
std::string describe_ending(Pid pid, const Ending& ending);

// Notices from a recording's samples that a process has died, is stuck, or has too much memory. It also says which
// processes are worth a dump, since only that can prove a hang or show a suspended task.
class Monitor final : public SampleSink {
 public:
  // How a process has ended where its `ProcessHealth` cannot tell, or nothing while it lives.
  using FindEnding = std::function<std::optional<Ending>(Pid)>;

  Monitor(const Recorder& recorder, const RecorderOptions& options, Limits limits, FindEnding find_ending);

  void begin(const PythonProcess& process, bool is_new) override;
  void add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) override;
  void remove(const PythonProcess& process) override;
  void change_tables(const StackTable& old, StackTable& fresh) override;

  // What has happened since the last call.
  std::vector<Trigger> take_triggers(Instant now);

  // Whether some process has left the recording, and we have yet to learn how it ended.
  [[nodiscard]] bool awaits_endings() const { return !departed_.empty(); }

  // The process whose dump is most urgent, if any is due. It then counts as inspected.
  std::optional<Pid> next_to_inspect(Instant now);

  // Takes that dump. Gives a trigger for a request that a suspended task has been in for too long.
  std::optional<Trigger> note_inspection(const Dump& dump, Instant now);

  [[nodiscard]] std::vector<Pid> pids() const;
  [[nodiscard]] std::optional<std::uint64_t> resident_memory_of(Pid pid) const;

 private:
  struct Process {
    std::unique_ptr<ProcessHealth> health;
    Dump heading;  // Its pid, its command and its Python.
    LastStacks stacks = {};
    std::optional<std::uint64_t> resident_memory = {};
    bool is_over_limit = false;
    std::set<std::pair<Pid, Instant>> stuck = {};  // The requests and stalls that were reported, by thread and start.

    Instant inspected = {};
    Duration pause = {};  // Until the next inspection of the same waits.
    std::map<std::pair<Address, std::string>, std::optional<Instant>> requests_of_tasks = {};  // Empty once reported.
  };

  // The two accounts are with and without `looks_back`, which only the ending can choose between.
  struct Departed {
    Process process;
    LastStacks::Account plain, looking_back;
    Instant since;
  };

  static std::optional<Trigger> death_of(Departed& departed, const Ending& ending);
  void find_deaths(Instant now, std::vector<Trigger>& triggers);
  void find_stuck(Instant now, std::vector<Trigger>& triggers);
  void find_memory(Instant now, std::vector<Trigger>& triggers);
  void find_full_group(std::vector<Trigger>& triggers);
  [[nodiscard]] bool has_event_loop(const Process& process) const;

  const Recorder& recorder_;
  Secrets secrets_;
  Limits limits_;
  FindEnding find_ending_;
  StallWatch stalls_;
  std::map<Pid, Process> processes_;
  std::vector<Departed> departed_;
  Instant last_tick_;
  Instant next_memory_check_;
  Pid last_in_group_ = 0;
  std::set<std::string> full_groups_;
};

}  // namespace pystack::watch
