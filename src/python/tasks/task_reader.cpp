#include "python/tasks/task_reader.h"

#include <algorithm>

#include "base/source_path.h"
#include "python/tasks/linking.h"

namespace pystack::python {

// What rarely changes and costs many reads to learn: the kinds of types and code objects, and which thread runs which
// event loop.
struct TaskReader::Caches {
  explicit Caches(const Variables& variables)
      : chains(variables, read_set), futures(variables, read_set), waits(variables, chains) {}

  ReadSet read_set;
  AwaitChains chains;
  Futures futures;
  Waits waits;
  IntegerMap<std::uint64_t> idents;  // By loop.
};

namespace {

constexpr std::uint64_t kReadsPerCache = 128;
constexpr int kMaxRounds = 6;
constexpr std::size_t kMaxTasksInPlan = 400;
constexpr std::size_t kSmallPage = 256;

using Entry = TaskEntry;

// Where a coroutine's frame lies in a thread's chain.
struct Place {
  const Thread* thread;
  std::size_t index;
};

struct IdleThread {
  Pid tid;
  std::optional<std::uint64_t> stamp;  // `Target::sleep_stamp`. Nothing once the thread may have run.
};

class Walk {
 public:
  Walk(const Interpreter& interpreter, const Variables& variables, const std::optional<AsyncioDebug>& offsets,
       TaskReader::Detail detail, TaskReader::Caches& caches)
      : interpreter_(interpreter), objects_(variables.objects()), offsets_(offsets), detail_(detail), caches_(caches) {
    read_set_.clear();
  }

  // `second_copy`, unless null, was made right after the pages that are loaded now.
  TaskList run(const TaskRegistry::Listing& listing, const Objects* second_copy, std::vector<Address>& pages) && {
    const std::vector<Address>& addresses = listing.tasks;
    entries_.reserve(addresses.size());
    IntegerMap<bool> seen;
    seen.reserve(addresses.size());
    for (const Address address : addresses) {
      if (seen.try_emplace(address).second) entries_.emplace_back().task.address = address;
    }
    find_running_coroutines();
    settle(second_copy, pages);
    drop_inherited_tasks();
    std::erase_if(entries_, [](const Entry& entry) { return entry.is_gone; });
    give_running_tasks_their_frames();
    TaskList list;
    list.missed = missed_;
    if (!link_tasks(entries_, [&](const Entry& a, const Entry& b) { return coexist(a, b); }) || is_cut_)
      list.warnings.push_back("some awaiters are left out: there are too many");
    list.tasks.reserve(entries_.size());
    for (Entry& entry : entries_) {
      entry.task.lacks_awaiter |= !listing.is_whole && !entry.successors.empty() && entry.task.awaiters.empty();
      list.tasks.push_back(std::move(entry.task));
    }
    return list;
  }

 private:
  void find_running_coroutines() {
    for (const Interpreter::Member& member : interpreter_.members()) {
      if (member.thread->quality() == Quality::Lost) continue;
      const std::vector<ChainedFrame>& frames = member.thread->chain().frames();
      for (std::size_t index = 0; index < frames.size(); ++index) {
        if (frames[index].shown && frames[index].owner != Owner::Thread)
          places_[frames[index].address] = {member.thread.get(), index};
      }
    }
  }

  // Only the thread of a task's event loop changes the task, so the tasks of a thread that has not run need no second
  // read. Asking the kernel costs as much as checking a few tasks, so it is done only if there are many.
  void note_sleep(const Thread& thread) {
    if (entries_.size() <= kMaxTasksInPlan) return;
    PageCache& memory = objects_.memory();
    idle_threads_[thread.address()] = {*thread.tid(), memory.target().run_counter(*thread.tid())};
    memory.forget();
  }

  [[nodiscard]] bool has_slept(const Thread* thread) const {
    const auto idle = thread == nullptr ? idle_threads_.end() : idle_threads_.find(thread->address());
    return idle != idle_threads_.end() && idle->second.stamp.value_or(0) != 0;
  }

  void read_round(std::vector<Entry*>& pending, int round, const Objects* second_copy, std::vector<Address>& pages) {
    PageCache& memory = objects_.memory();
    futures_.begin_round();
    for (Entry* entry : pending) {
      const std::uint64_t late_views = memory.late_views();
      read(*entry, round);
      missed_ += round > 0 && entry->is_gone ? 1 : 0;
      if (second_copy != nullptr && memory.late_views() != late_views) entry->is_settled = false;
    }
    is_cut_ = is_cut_ || futures_.is_cut();
    const std::vector<Address> used = memory.pages();
    pages.insert(pages.end(), used.begin(), used.end());
    memory.forget();
    for (auto idle = idle_threads_.begin(); idle != idle_threads_.end(); ++idle) {
      if (idle->second.stamp != memory.target().run_counter(idle->second.tid)) idle.value().stamp.reset();
    }
    // If the words were read again one by one, each could be caught a whole turn of the event loop later, and they
    // would confirm a torn state. So they are copied at once, and the next round starts from that copy.
    const bool is_copied_at_once = second_copy == nullptr && pending.size() <= kMaxTasksInPlan;
    if (is_copied_at_once) memory.load(used, memory.page_size());
    const Objects& later = second_copy != nullptr ? *second_copy : objects_;
    std::erase_if(pending, [&](Entry* entry) {
      return entry->is_gone || (entry->is_settled && has_slept(entry->task.thread)) ||
             (entry->is_settled && read_set_.agree(later, entry->first_read, entry->end_read));
    });
    if (!is_copied_at_once) memory.forget();
  }

  void settle(const Objects* second_copy, std::vector<Address>& pages) {
    std::vector<Entry*> pending;
    pending.reserve(entries_.size());
    for (Entry& entry : entries_) pending.push_back(&entry);
    for (int round = 0; round < kMaxRounds && !pending.empty(); ++round) {
      read_round(pending, round, round == 0 ? second_copy : nullptr, pages);
    }
    for (Entry* entry : pending) {
      Task& task = entry->task;
      if (task.is_running) {
        entry->successors.clear();
        task.lacks_awaiter = true;
        continue;
      }
      task.wait.reset();
      task.holdings = {};
      entry->awaited = 0;
      if (task.error == nullptr || !is_unchanged(*entry)) {
        task.frames.clear();
        task.error = "it kept changing while it was read";
        entry->successors.clear();
      }
    }
  }

  [[nodiscard]] bool is_unchanged(const Entry& entry) const {
    return read_set_.agree(objects_, entry.first_read, entry.end_read);
  }

  [[nodiscard]] std::string name_of(Address name) const {
    if (const Read<std::uint64_t> number = objects_.natural(name)) return "Task-" + std::to_string(*number);
    return objects_.string(name).value_or("Task");
  }

  // A running event loop keeps the `ident` of its thread in `_thread_id`. In uvloop that is a field of a C structure,
  // whose offset is not known, so every word of the structure is a candidate.
  const Thread* thread_of(Address loop) {
    constexpr std::int64_t kMaxSize = 4096;
    const auto [entry, is_new] = threads_.try_emplace(loop, nullptr);
    if (!is_new) return entry->second;
    std::vector<std::uint64_t> idents;
    if (const auto known = caches_.idents.find(loop); known != caches_.idents.end()) {
      idents.push_back(known->second);
    } else if (const Address base = objects_.base_named(loop, "uvloop.loop.Loop")) {
      const std::int64_t size =
          std::min(get(objects_.memory(), base, objects_.layout().type.basic_size).value_or(0), kMaxSize);
      for (std::int64_t offset = 0; offset < size; offset += kWord)
        idents.push_back(objects_.word(loop + static_cast<Address>(offset)));
    } else if (const Read<std::uint64_t> ident = objects_.natural(objects_.follow(loop, "_thread_id"))) {
      idents.push_back(*ident);
    }
    for (const Interpreter::Member& member : interpreter_.members()) {
      const std::uint64_t ident = member.thread->state().ident;
      if (ident == 0 || !member.thread->tid() || std::count(idents.begin(), idents.end(), ident) == 0) continue;
      entry.value() = member.thread.get();
      caches_.idents[loop] = ident;
      note_sleep(*member.thread);
    }
    return entry->second;
  }

  // The awaiters in `task_awaited_by`, which is one task or a set of tasks.
  void add_noted_awaiters(Entry& entry) {
    const Address awaiters = read_set_.word(objects_, entry.task.address + offsets_->awaited_by);
    if (awaiters == 0) return;
    const bool is_set = (objects_.word(entry.task.address + offsets_->awaited_by_is_set) & 0xFF) != 0;
    if (!is_set) return entry.successors.push_back({awaiters, Dependency::Deferred});
    for (const Address awaiter : futures_.awaiters_in(awaiters))
      entry.successors.push_back({awaiter, Dependency::Deferred});
  }

  void read(Entry& entry, int round) {
    const Address address = entry.task.address;
    if (round > 0) entry = {};
    entry.task.address = address;
    entry.round = round;
    entry.first_read = read_set_.size();
    futures_.begin_task();
    const std::optional<Futures::Future> future = futures_.read(address);
    entry.is_gone = !future || !future->is_task || !future->is_pending ||
                    looks_freed(objects_.memory(), objects_.layout(), address);
    if (entry.is_gone) return;

    const auto& layout = objects_.layout().task;
    const auto member = [&](std::uint32_t offset, Address AsyncioDebug::*listed, std::string_view name) {
      if (future->end == 0) return read_set_.follow(objects_, address, name);
      return read_set_.word(objects_,
                            offsets_ && listed != nullptr ? address + (*offsets_).*listed : future->end + offset);
    };
    entry.is_in_c = future->end != 0;
    entry.loop = futures_.loop_of(address, *future);
    entry.task.thread = thread_of(entry.loop);
    entry.task.name = name_of(member(layout.name, &AsyncioDebug::name, "_name"));
    entry.successors = futures_.successors_of(address, *future);
    if (offsets_ && future->end != 0) add_noted_awaiters(entry);
    const std::size_t before_stack = read_set_.size();
    entry.awaited = member(layout.awaited, nullptr, "_fut_waiter");
    read_stack(entry, member(layout.coroutine, &AsyncioDebug::coroutine, "_coro"));
    // A running task takes its frames from its thread's stack, so the reads of its coroutines need no second read.
    entry.end_read = entry.task.is_running ? before_stack : read_set_.size();
  }

  void read_stack(Entry& entry, Address coroutine) {
    Task& task = entry.task;
    frames_.clear();
    const AwaitChains::End end = chains_.follow(coroutine, frames_);
    task.frames.assign(std::make_move_iterator(frames_.begin()), std::make_move_iterator(frames_.end()));
    if (const auto place = task.frames.empty() ? places_.end() : places_.find(task.frames[0].address);
        place != places_.end() &&
        place->second.thread->chain().frames()[place->second.index].code == task.frames[0].code) {
      task.is_running = entry.is_settled = true;
      task.thread = place->second.thread;
      entry.awaited = 0;
      return;
    }
    entry.is_settled = end == AwaitChains::End::Suspended;
    if (end == AwaitChains::End::Executing) task.error = "it runs, but was on no thread's stack when those were read";
    if (end == AwaitChains::End::Broken) task.error = "its inner coroutines could not be read";
    if (!entry.is_settled) return;

    if (detail_ == TaskReader::Detail::StacksAndHoldings) task.holdings = waits_.holdings_of(task.frames);
    const std::optional<Futures::Future> awaited = futures_.read(entry.awaited);
    if (entry.awaited == 0 || objects_.has_type(entry.awaited, "NoneType") || (awaited && !awaited->is_pending)) {
      task.wait = {WaitKind::Other, "a turn on the loop"};
      return;
    }
    task.wait = waits_.wait_of(task.frames, {KernelWait::Kind::Other});
    if (task.wait) return;
    const Address source = awaited && !awaited->is_task ? futures_.source_of(entry.awaited, *awaited) : 0;
    task.wait = source != 0 ? Wait{WaitKind::Future, "a job in an executor", source}
                            : Wait{WaitKind::Future, "a future", entry.awaited};
  }

  // A child of `multiprocessing` has copies of its parent's tasks, which will never run.
  void drop_inherited_tasks() {
    for (const auto& [loop, thread] : threads_) {
      const std::span<const ChainedFrame> chain =
          thread == nullptr ? std::span<const ChainedFrame>() : thread->chain().frames();
      const std::size_t inherited = count_inherited(chain);
      if (inherited == 0) continue;
      const bool has_own_loop = std::any_of(
          chain.begin() + static_cast<std::ptrdiff_t>(inherited), chain.end(),
          [](const ChainedFrame& frame) { return frame.shown && is_in_folder(frame.code->function.file, "asyncio"); });
      const Address its_loop = loop;
      const bool ran_the_fork = std::any_of(entries_.begin(), entries_.end(), [&](const Entry& entry) {
        return entry.loop == its_loop && entry.task.is_running &&
               places_.at(entry.task.frames[0].address).index < inherited;
      });
      for (Entry& entry : entries_) entry.is_gone |= entry.loop == its_loop && (ran_the_fork || !has_own_loop);
    }
  }

  // An eager task runs on top of the task that created it, so the creator's frames end where the eager task's begin.
  void give_running_tasks_their_frames() {
    std::vector<std::pair<Place, Task*>> running;
    for (Entry& entry : entries_) {
      if (entry.task.is_running) running.emplace_back(places_.at(entry.task.frames[0].address), &entry.task);
    }
    const auto key = [](const Place& place) { return std::pair(place.thread->address(), place.index); };
    std::sort(running.begin(), running.end(),
              [&](const auto& a, const auto& b) { return key(a.first) < key(b.first); });
    for (auto next = running.begin(); next != running.end(); ++next) {
      const auto& [place, task] = *next;
      const std::span<const ChainedFrame> chain = place.thread->chain().frames();
      const bool is_last = next + 1 == running.end() || next[1].first.thread != place.thread;
      task->frames = live_frames(chain.first(is_last ? chain.size() : next[1].first.index).subspan(place.index));
      if (detail_ == TaskReader::Detail::StacksAndHoldings) task->holdings = waits_.holdings_of(task->frames);
    }
  }

  // Tasks that were confirmed in the same round existed together. Otherwise, the task that was read first must be
  // unchanged since.
  [[nodiscard]] bool coexist(const Entry& a, const Entry& b) const {
    const Entry& earlier = a.round < b.round ? a : b;
    return a.round == b.round || earlier.task.is_running || is_unchanged(earlier);
  }

  const Interpreter& interpreter_;
  const Objects& objects_;
  const std::optional<AsyncioDebug>& offsets_;
  TaskReader::Detail detail_;
  TaskReader::Caches& caches_;
  ReadSet& read_set_ = caches_.read_set;
  AwaitChains& chains_ = caches_.chains;
  Futures& futures_ = caches_.futures;
  Waits& waits_ = caches_.waits;
  std::vector<Entry> entries_;
  std::vector<LiveFrame> frames_;
  IntegerMap<Place> places_;             // By the frame's address.
  IntegerMap<const Thread*> threads_;    // By loop.
  IntegerMap<IdleThread> idle_threads_;  // By the thread's address.
  std::size_t missed_ = 0;
  bool is_cut_ = false;
};

}  // namespace

TaskReader::TaskReader(Interpreter& interpreter)
    : interpreter_(interpreter),
      first_copy_(interpreter.objects().memory().target()),
      second_copy_(first_copy_.target()),
      first_objects_(interpreter.objects().layout(), first_copy_),
      second_objects_(first_objects_.layout(), second_copy_),
      variables_(first_objects_, interpreter.codes()),
      registry_(interpreter, first_objects_) {}

TaskReader::~TaskReader() = default;

bool TaskReader::has_more_than(std::size_t count) {
  first_copy_.forget();
  const std::size_t found = registry_.list(std::max(count, kMaxTasksInPlan)).tasks.size();
  has_few_ = found <= kMaxTasksInPlan;
  return found > count;
}

void TaskReader::update_plan(std::vector<Address> pages) {
  std::sort(pages.begin(), pages.end());
  pages.erase(std::unique(pages.begin(), pages.end()), pages.end());
  if (pages.size() * kSmallPage > PageCache::kCapacity / 2) pages.clear();
  plan_ = std::move(pages);
}

TaskList TaskReader::read(Detail detail) {
  // A read with empty caches needs pages that later reads do not, so its pages do not go into `plan_`.
  const bool empties_caches = detail == Detail::StacksAndHoldings || reads_++ % kReadsPerCache == 0;
  if (empties_caches) caches_ = std::make_unique<Caches>(variables_);
  first_copy_.load(plan_, has_few_ ? kSmallPage : kPage);
  // An event loop repeats itself. If both copies took the pages in the same order, they could be exactly one turn of
  // the loop apart throughout, and confirm a torn state.
  std::reverse(plan_.begin(), plan_.end());
  second_copy_.load(plan_, kSmallPage);
  const TaskRegistry::Listing listing = registry_.list();
  TaskList list;
  std::vector<Address> pages;
  if (!listing.tasks.empty()) {
    list = Walk(interpreter_, variables_, registry_.offsets(), detail, *caches_)
               .run(listing, plan_.empty() ? nullptr : &second_objects_, pages);
  }
  // Only a few tasks get a plan: the pages of many tasks do not fit in the cache at once.
  const bool had_few = std::exchange(has_few_, listing.tasks.size() <= kMaxTasksInPlan);
  update_plan(had_few && has_few_ && !(empties_caches && detail == Detail::Stacks) ? std::move(pages)
                                                                                   : std::vector<Address>());
  if (!listing.is_whole)
    list.warnings.push_back("tasks may be missing: their list kept changing, is damaged or is too long");
  return list;
}

}  // namespace pystack::python
