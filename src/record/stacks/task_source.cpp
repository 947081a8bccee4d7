#include "record/stacks/task_source.h"

#include <algorithm>

#include "python/tasks/await_forest.h"
#include "python/tasks/greenlets.h"
#include "python/tasks/task_reader.h"
#include "record/stacks/thread_source.h"

namespace pystack {
namespace {

// The search of the heap for greenlets goes on in slices of so many objects, between which the ticks are read.
constexpr std::size_t kSearchSlice = 20'000;

// But the first tick waits for the search, up to this long: a greenlet that is found late would lack the time before.
constexpr Duration kLongestFirstSearch = std::chrono::seconds(20);

// The names that asyncio makes up would give each task a stack of its own.
std::string label_of(const python::Task& task) {
  constexpr std::string_view kMadeUp = "Task-";
  const bool is_made_up =
      task.name.starts_with(kMadeUp) && task.name.find_first_not_of("0123456789", kMadeUp.size()) == std::string::npos;
  return is_made_up ? "task" : "task " + task.name;
}

}  // namespace

StackId TaskSource::label(StackId root, std::string text) {
  return profile_.stacks.push(root, profile_.stacks.intern_label(FrameKind::Group, std::move(text)));
}

StackId TaskSource::stack_of(StackId root, std::span<const python::LiveFrame> frames, python::CodeCache& codes) {
  StackTable& stacks = profile_.stacks;
  StackId stack = root;
  for (const python::LiveFrame& frame : frames) stack = stacks.push(stack, codes.frame_at(*frame.code, frame.unit));
  return stack;
}

void TaskSource::add_sample(python::Interpreter& interpreter, const python::Thread* thread, const SampledTask& task,
                            StackId stack, bool is_running, std::vector<Sample>& samples) const {
  const Pid tid = thread != nullptr ? thread->tid().value_or(0) : 0;
  if (is_running && process_.target().has_ended(tid)) return;
  Quality quality;
  if (is_running && thread != nullptr) {
    stack = thread->mark_collector_in(stack);
    // A task's frames begin with its coroutine, so it lacks nothing if the thread's outer frames are unreadable.
    if (thread->quality() < python::Quality::Broken) quality.python = thread->quality();
  }
  samples.push_back(
      {stack, kNoTags, {}, quality, {Subject::Kind::Task, tid, &interpreter, thread, !is_running, &task}});
}

void TaskSource::add_listed(python::Interpreter& interpreter, const std::vector<python::Task>& tasks,
                            std::vector<Sample>& samples) {
  const python::AwaitForest forest(tasks);
  std::vector<StackId> stacks(tasks.size());
  std::vector<bool> has_child(tasks.size());
  for (const std::uint32_t index : forest.order) {
    const std::uint32_t parent = forest.parents[index];
    const bool is_root = parent == python::AwaitForest::kRoot;
    if (!is_root) has_child[parent] = true;
    // An empty stack stands for one that is not known whole.
    if (tasks[index].error != nullptr || tasks[index].lacks_awaiter || (!is_root && stacks[parent] == kEmptyStack))
      continue;
    stacks[index] = stack_of(label(is_root ? kEmptyStack : stacks[parent], label_of(tasks[index])), tasks[index].frames,
                             interpreter.codes());
  }
  const std::size_t first = sampled_.size();
  sampled_.resize(first + tasks.size());
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    const python::Task& task = tasks[index];
    const std::uint32_t parent = forest.parents[index];
    sampled_[first + index] = {task.address, task.frames, task.wait ? &*task.wait : nullptr,
                               parent == python::AwaitForest::kRoot ? nullptr : &sampled_[first + parent]};
    if (task.thread != nullptr) {
      Runs& runs = runs_.try_emplace(task.thread->address(), Runs::UnlistedTask).first.value();
      if (task.is_running) runs = Runs::ListedTask;
    }
    if (stacks[index] == kEmptyStack) {
      ++profile_.recording.lost_tasks;
    } else if (!has_child[index] || !task.wait || task.wait->kind != WaitKind::Task) {
      add_sample(interpreter, task.thread, sampled_[first + index], stacks[index], task.is_running, samples);
    }
  }
}

void TaskSource::add_greenlets(python::Interpreter& interpreter, std::vector<Sample>& samples) {
  using Phase = python::Greenlet::State;
  const python::Greenlets& greenlets = interpreter.greenlets();
  if (greenlets.warning() != nullptr) ++profile_.recording.lost_tasks;
  StackId root = kEmptyStack;
  for (const python::Greenlet& greenlet : greenlets.all()) {
    if (greenlet.state == Phase::Unread || greenlet.state == Phase::Broken) ++profile_.recording.lost_tasks;
    if (greenlet.state != Phase::Suspended) continue;
    if (root == kEmptyStack) root = label(kEmptyStack, "greenlet");
    const python::Thread* thread = greenlets.thread_of(greenlet);
    if (thread != nullptr) runs_.try_emplace(thread->address(), Runs::Greenlet);
    sampled_.push_back({greenlet.address, greenlet.frames});
    add_sample(interpreter, thread, sampled_.back(), stack_of(root, greenlet.frames, interpreter.codes()), false,
               samples);
  }
}

// The running greenlet is on no list. Nor is a task that ran when the threads were read, and has ended since.
void TaskSource::add_unlisted(python::Interpreter& interpreter, std::vector<Sample>& samples) {
  for (const python::Interpreter::Member& member : interpreter.members()) {
    const python::Thread& thread = *member.thread;
    const auto runs = runs_.find(thread.address());
    if (runs == runs_.end() || runs->second == Runs::ListedTask || thread.quality() == python::Quality::Lost) continue;
    const bool is_greenlet = runs->second == Runs::Greenlet;
    const auto& frames = unlisted_frames_.emplace_back(python::live_frames(thread.chain().frames()));
    const auto first = std::find_if(frames.begin(), frames.end(), [&](const python::LiveFrame& frame) {
      return is_greenlet || frame.code->is_coroutine;
    });
    if (first == frames.end()) continue;
    StackTable& stacks = profile_.stacks;
    const StackId root =
        is_greenlet
            ? label(kEmptyStack, "greenlet")
            : label(stacks.push(kEmptyStack, stacks.intern_label(FrameKind::Marker, "<unknown awaiters>")), "task");
    sampled_.push_back({0, {first, frames.end()}});
    add_sample(interpreter, &thread, sampled_.back(), stack_of(root, {first, frames.end()}, interpreter.codes()), true,
               samples);
  }
}

void TaskSource::prepare(Clock& clock) {
  const Instant until = clock.now() + kLongestFirstSearch;
  for (const auto& interpreter : process_.runtime().interpreters()) {
    while (!is_first_search_late_ && !interpreter->greenlets().search(kSearchSlice)) {
      is_first_search_late_ = clock.now() > until || !clock.sleep_until(clock.now());
    }
  }
}

void TaskSource::search_greenlets(Instant now) {
  const Instant began = searching_from_.value_or(now);
  bool is_finished = true;
  for (const auto& interpreter : process_.runtime().interpreters())
    is_finished = interpreter->greenlets().search(kSearchSlice) && is_finished;
  searching_from_ = is_finished ? std::nullopt : std::optional(began);
  if (is_finished) searched_from_ = began;
}

void TaskSource::read_lists() {
  for (const auto& interpreter : process_.runtime().interpreters()) {
    python::TaskList list = interpreter->tasks().read(python::TaskReader::Detail::Stacks);
    interpreter->greenlets().update();
    profile_.recording.lost_tasks += list.warnings.size() + list.missed;
    lists_.emplace_back(interpreter.get(), std::move(list));
  }
}

Read<void> TaskSource::read(Instant now, std::vector<Sample>& samples) {
  if (std::exchange(is_first_search_late_, false)) {
    profile_.recording.warnings.insert(
        "greenlets may be missing at first, because the recording began before the search of the heap was finished");
  }
  lists_.clear();
  unlisted_frames_.clear();
  sampled_.clear();
  greenlet_search_.run_if_due(clock_, now, [&] { search_greenlets(now); });
  TRY(read_python_stacks(process_, blocking_, profile_.recording,
                         [&](std::span<const Pid> /*paused*/) { read_lists(); }));
  for (const auto& [interpreter, list] : lists_) {
    runs_.clear();
    add_listed(*interpreter, list.tasks, samples);
    add_greenlets(*interpreter, samples);
    add_unlisted(*interpreter, samples);
  }
  return {};
}

}  // namespace pystack
