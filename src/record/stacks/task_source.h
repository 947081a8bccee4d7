#pragma once

#include <deque>

#include "profile/profile.h"
#include "python/tasks/task.h"
#include "record/stacks/sample_source.h"
#include "snapshot/python_process.h"
#include "target/budget.h"

namespace pystack {

// One sample for each asyncio task and greenlet, whose stack is rooted in the tasks that await it. A task that only
// awaits others gets none, since its time shows in theirs.
class TaskSource final : public SampleSource {
 public:
  TaskSource(PythonProcess& process, const Clock& clock, bool blocking, Profile& profile)
      : process_(process), clock_(clock), blocking_(blocking), profile_(profile) {}

  void prepare(Clock& clock) override;
  Read<void> read(Instant now, std::vector<Sample>& samples) override;
  [[nodiscard]] bool has_caught_up(Instant asleep_since) const override { return searched_from_ > asleep_since; }

 private:
  void search_greenlets(Instant now);
  void read_lists();
  StackId label(StackId root, std::string text);
  StackId stack_of(StackId root, std::span<const python::LiveFrame> frames, python::CodeCache& codes);
  void add_listed(python::Interpreter& interpreter, const std::vector<python::Task>& tasks,
                  std::vector<Sample>& samples);
  void add_greenlets(python::Interpreter& interpreter, std::vector<Sample>& samples);
  void add_unlisted(python::Interpreter& interpreter, std::vector<Sample>& samples);
  void add_sample(python::Interpreter& interpreter, const python::Thread* thread, const SampledTask& task,
                  StackId stack, bool is_running, std::vector<Sample>& samples) const;

  PythonProcess& process_;
  const Clock& clock_;
  bool blocking_;
  Profile& profile_;

  // The samples of a tick point into these three.
  std::vector<std::pair<python::Interpreter*, python::TaskList>> lists_;
  std::deque<std::vector<python::LiveFrame>> unlisted_frames_;
  std::deque<SampledTask> sampled_;

  // What a thread runs, as far as the lists of this tick tell.
  enum class Runs : std::uint8_t { ListedTask, UnlistedTask, Greenlet };
  IntegerMap<Runs> runs_;  // By the address of the thread's `PyThreadState`.

  Budget greenlet_search_{10, std::chrono::milliseconds(20)};
  std::optional<Instant> searching_from_;  // When the search that is under way began.
  Instant searched_from_;                  // When the last finished one began.
  bool is_first_search_late_ = false;
};

}  // namespace pystack
