#include "dump/capture/investigation.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "base/text.h"
#include "dump/capture/dumped_wait.h"
#include "dump/capture/hidden_timers.h"
#include "dump/capture/progress_watch.h"

namespace pystack {
namespace {

using Link = Peers::Link;
using Kind = KernelWait::Kind;
using std::chrono::steady_clock;

constexpr std::size_t kMaxRelated = 256;
constexpr std::size_t kMaxThreadsOfOthers = 1024;
constexpr std::size_t kMaxWaitsFollowed = 1024;  // Of one process, that are not for a private futex.
constexpr std::size_t kMaxAges = 8192;           // Of one process.
constexpr std::size_t kMaxPeersNamed = 2;
constexpr std::size_t kPeersAlwaysFollowed = 2;
constexpr int kLooks = 50;

bool is_endless(const KernelWait& wait) {
  const bool is_wait = wait.kind == Kind::Futex || wait.kind == Kind::Io || wait.kind == Kind::Child;
  return (is_wait || wait.call == "pause") && !wait.timed;
}

Dump dump_of_other_program(Target& target, const ProcessFacts& facts, Secrets secrets) {
  Dump dump;
  dump.pid = target.pid();
  dump.command_line = target.command_line(secrets);
  dump.stop_reason = target.stop_reason_of(dump.pid);
  const auto no_frames = std::make_shared<const Frames>();
  for (const Pid tid : std::span(facts.threads).first(std::min(facts.threads.size(), kMaxThreadsOfOthers))) {
    DumpedThread& thread = dump.threads.emplace_back();
    thread.frames = no_frames;
    thread.tid = tid;
    const KernelWait wait = target.kernel_wait(tid);
    thread.running = wait.kind == Kind::None;
    thread.is_idle = wait.call == "accept";
    if (!thread.running) thread.wait = describe_wait({}, wait, target, secrets);
  }
  return dump;
}

class Investigation {
 public:
  Investigation(LiveDumps& live, const ProcessTree& tree, KernelView& kernel, Secrets secrets)
      : live_(live), tree_(tree), kernel_(kernel), secrets_(secrets) {}

  void run(Duration length) {
    is_single_look_ = length == Duration();
    for (const Dump& dump : live_.dumps) met_.insert(dump.pid);
    const std::size_t most = live_.dumps.size() + kMaxRelated;
    for (std::size_t index = 0; index < live_.dumps.size(); ++index) {
      for (const Pid peer : follow_waits(index)) {
        if (live_.dumps.size() < most && met_.insert(peer).second) add_related(peer);
      }
    }
    name_shared_holders();
    const Instant ages_read = steady_clock::now();
    read_ages(Duration::max());
    if (length > Duration()) watch_progress(ages_read, length);
    if (length > Duration()) read_ages(length);
    check_sleepers();
  }

 private:
  // A thread that must sleep until the end for a proof to hold.
  struct Sleeper {
    std::size_t process;
    Pid tid;
    std::optional<std::uint64_t> run_counter;
    std::optional<std::size_t> thread;  // Its index in the dump, if it has one.
  };

  void add_related(Pid pid) {
    auto attachment = std::make_shared<Attachment>();
    Result<Dump> dump = PythonProcess::attach(tree_, pid, attachment->stacks, &runtimes_).and_then([&](auto process) {
      attachment->python = std::move(process);
      return take_dump(*attachment->python, {.greenlets = false, .secrets = secrets_});
    });
    if (!dump && dump.error().kind == ErrorKind::NotPython && tree_.image_signature(pid) != 0) {
      Result<std::unique_ptr<Target>> target = tree_.open(pid);
      if (!target) return;
      attachment->other = std::move(*target);
      dump = dump_of_other_program(*attachment->other, kernel_.facts_of(pid), secrets_);
    }
    if (!dump) return;
    dump->is_related = true;
    live_.dumps.push_back(std::move(*dump));
    live_.attachments.push_back(std::move(attachment));
  }

  // False unless the thread is still in that wait. `counter` is from before its stack was read, if that is known.
  bool add_sleeper(std::size_t process, Pid tid, const KernelWait& wait, std::optional<std::uint64_t> counter = {},
                   std::optional<std::size_t> thread = {}) {
    Target& target = live_.attachments[process]->target();
    sleepers_.push_back({process, tid, counter ? counter : target.run_counter(tid), thread});
    return target.kernel_wait(tid) == wait;
  }

  // Whether no thread and no handler is sure to be able to run. Threads without Python, such as the workers of a BLAS,
  // may call into it at any time, unless they wait for this process themselves.
  bool may_all_be_stuck(std::size_t index, const ProcessFacts& facts) {
    Dump& dump = live_.dumps[index];
    std::set<Pid> others(facts.threads.begin(), facts.threads.end());
    for (const DumpedThread& thread : dump.threads) others.erase(thread.tid);
    dump.has_other_threads = facts.threads.empty() || !others.empty();
    const auto is_blocked = [](const DumpedThread& thread) {
      return thread.has_ended ||
             (thread.wait && (thread.wait->kind == WaitKind::Gil || is_endless(thread.wait->kernel)));
    };
    if (facts.catches_signals || dump.stop_reason != StopReason::None || !std::ranges::all_of(dump.threads, is_blocked))
      return false;
    if (const auto& python = live_.attachments[index]->python; python && may_have_hidden_timer(*python)) return false;
    return std::ranges::all_of(others, [&](Pid tid) {
      const KernelWait wait = live_.attachments[index]->target().kernel_wait(tid);
      if (!is_endless(wait) || wait.kind == Kind::Io) return false;
      const Peers peers = kernel_.peers_of(dump.pid, wait);
      return peers.is_complete && peers.pids.empty() && add_sleeper(index, tid, wait);
    });
  }

  const std::string& name_of(Pid pid) {
    const auto [entry, is_new] = names_.try_emplace(pid, fmt::format("process {}", pid));
    if (!is_new) return entry->second;
    const Result<std::unique_ptr<Target>> target = tree_.open(pid);
    if (const std::string command = target ? (*target)->command_line(secrets_) : ""; !command.empty())
      entry->second += fmt::format(" ({})", command);
    return entry->second;
  }

  void describe_peers(Pid pid, DumpedWait& wait) {
    std::vector<Pid> others = wait.peers.pids;
    std::erase(others, pid);
    const Link link = wait.peers.link;
    if (others.empty() || link == Link::Child || link == Link::Semaphore) return;
    const std::string names =
        abridged_list(others.size(), kMaxPeersNamed, [&](std::size_t index) { return name_of(others[index]); });
    if (wait.kind == WaitKind::Child) {
      const std::vector<Pid> child = kernel_.peers_of(pid, {.kind = Kind::Child, .child = wait.child}).pids;
      wait.outlives_child =
          link == Link::Pipe && std::ranges::none_of(child, [&](Pid next) { return tree_.image_signature(next) != 0; });
      if (wait.outlives_child) wait.what += ", and for its pipe, kept open by " + names;
    } else if (link == Link::FileLock) {
      wait.what += ", locked by " + names;
    } else if (wait.kind == WaitKind::Io && wait.kernel.descriptors.size() == 1 && wait.kernel.call != "epoll_wait") {
      wait.what += ", whose other end is in " + names;
    }
  }

  // A single look follows a wait for many processes, as a master's for its workers, only if that may give a proof.
  bool is_worth_following(const Peers& peers) {
    if (!is_single_look_ || peers.pids.size() <= kPeersAlwaysFollowed || peers.link == Link::Semaphore) return true;
    return peers.is_complete && std::ranges::all_of(peers.pids, [&](Pid pid) {
             const auto [entry, is_new] = are_blocked_.try_emplace(pid, false);
             if (!is_new) return entry->second;
             const Result<std::unique_ptr<Target>> target = tree_.open(pid);
             const auto is_blocked = [&](Pid tid) { return is_endless((*target)->kernel_wait(tid)); };
             return entry->second = target && std::ranges::all_of(kernel_.facts_of(pid).threads, is_blocked);
           });
  }

  // An idle thread's wait matters only for a proof that none can run.
  void find_peers(Pid pid, DumpedWait& wait, bool is_idle) {
    wait.peers = kernel_.peers_of(pid, wait.kernel);
    // Any other semaphore may have a name by which a process opens it later.
    if (wait.peers.link == Link::Semaphore && wait.kind == WaitKind::Other) wait.peers.is_complete = false;
    if (is_idle && !wait.peers.is_complete) wait.peers = {};
    if (!is_idle) describe_peers(pid, wait);
  }

  // Returns the processes that its waits lead to.
  std::set<Pid> follow_waits(std::size_t index) {
    Dump& dump = live_.dumps[index];
    const ProcessFacts facts = kernel_.facts_of(dump.pid);
    dump.parent = facts.parent;
    dump.is_fork = facts.is_fork;
    bool may_be_stuck = may_all_be_stuck(index, facts);
    std::set<Pid> peers;
    std::size_t followed = 0;
    const auto follow = [&](Activity& activity) {
      if (!activity.wait || activity.wait->kind == WaitKind::Gil || (activity.is_idle && !may_be_stuck)) return;
      DumpedWait& wait = *activity.wait;
      if (wait.kernel.kind == Kind::Unknown || (!wait.kernel.is_private && ++followed > kMaxWaitsFollowed)) return;
      find_peers(dump.pid, wait, activity.is_idle);
      if (is_worth_following(wait.peers)) peers.insert(wait.peers.pids.begin(), wait.peers.pids.end());
    };
    for (std::size_t number = 0; number < dump.threads.size(); ++number) {
      DumpedThread& thread = dump.threads[number];
      for (std::uint64_t& lock : thread.shared_locks) lock = kernel_.semaphore_at(dump.pid, lock);
      follow(thread);
      if (!thread.wait || !thread.wait->peers.is_complete) continue;
      DumpedWait& wait = *thread.wait;
      const bool may_prove = may_be_stuck || wait.peers.link == Link::Semaphore;
      wait.peers.is_complete = may_prove && add_sleeper(index, thread.tid, wait.kernel, wait.run_counter, number);
    }
    dump.may_wake_itself =
        !may_be_stuck || !std::ranges::all_of(facts.signalling_children, [&](Pid pid) { return peers.contains(pid); });
    may_be_stuck = false;
    for (DumpedTask& task : dump.tasks) follow(task);
    return peers;
  }

  void name_shared_holders() {
    std::multimap<std::uint64_t, Pid> holders;
    for (const Dump& dump : live_.dumps) {
      for (const DumpedThread& thread : dump.threads) {
        for (const std::uint64_t lock : thread.shared_locks) holders.emplace(lock, dump.pid);
      }
    }
    for (Dump& dump : live_.dumps) {
      for (DumpedThread& thread : dump.threads) {
        const std::uint64_t lock =
            thread.wait && thread.wait->kind == WaitKind::Semaphore ? thread.wait->peers.semaphore : 0;
        if (lock != 0 && holders.count(lock) == 1)
          thread.wait->what =
              fmt::format("for a lock of multiprocessing held in process {}", holders.find(lock)->second);
      }
    }
  }

  // Of the threads that are not known to have slept for `enough`. One that waits for the GIL wakes every 5 ms.
  void read_ages(Duration enough) {
    for (Dump& dump : live_.dumps) {
      for (DumpedThread& thread : std::span(dump.threads).first(std::min(dump.threads.size(), kMaxAges))) {
        if (thread.stuck_for < enough && (!thread.wait || thread.wait->kind != WaitKind::Gil))
          thread.stuck_for = kernel_.time_asleep(dump.pid, thread.tid);
      }
    }
  }

  // The looks come at random times, so that they do not keep step with a loop.
  void watch_progress(Instant ages_read, Duration length) {
    std::vector<ProgressWatch> watches;
    watches.reserve(live_.dumps.size());
    for (std::size_t index = 0; index < live_.dumps.size(); ++index) {
      const Attachment& attachment = *live_.attachments[index];
      watches.emplace_back(attachment.target(), kernel_, attachment.python.get(), live_.dumps[index], length,
                           ages_read - attachment.time);
    }
    const Instant first_look = steady_clock::now();
    std::minstd_rand random{std::random_device()()};
    std::uniform_int_distribution<Duration::rep> gap(length.count() / kLooks / 2, 3 * length.count() / kLooks / 2);
    for (bool goes_on = true; goes_on;) {
      const Duration elapsed = steady_clock::now() - first_look;
      goes_on = false;
      for (ProgressWatch& watch : watches) goes_on = watch.look(elapsed) || goes_on;
      goes_on = goes_on && elapsed < length;
      if (goes_on) std::this_thread::sleep_for(std::min(Duration(gap(random)), length - elapsed));
    }
    for (ProgressWatch& watch : watches) std::move(watch).finish();
  }

  void check_sleepers() {
    for (const Sleeper& sleeper : sleepers_) {
      Target& target = live_.attachments[sleeper.process]->target();
      if (sleeper.run_counter.value_or(0) != 0 && target.run_counter(sleeper.tid) == sleeper.run_counter) continue;
      Dump& dump = live_.dumps[sleeper.process];
      dump.may_wake_itself = true;
      if (sleeper.thread) dump.threads[*sleeper.thread].wait->peers.is_complete = false;
    }
  }

  LiveDumps& live_;
  const ProcessTree& tree_;
  KernelView& kernel_;
  Secrets secrets_;
  KnownRuntimes runtimes_;
  bool is_single_look_ = false;
  std::set<Pid> met_;
  std::map<Pid, bool> are_blocked_;
  std::map<Pid, std::string> names_;
  std::vector<Sleeper> sleepers_;
};

}  // namespace

void investigate(LiveDumps& live, const ProcessTree& tree, KernelView& kernel, Duration length, Secrets secrets) {
  Investigation(live, tree, kernel, secrets).run(length);
}

}  // namespace pystack
