#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "platform/kernel_views.h"
#include "platform/linux/file_locks.h"
#include "platform/linux/open_files.h"
#include "platform/linux/procfs.h"
#include "platform/linux/sleep_age.h"
#include "platform/linux/sockets.h"

namespace pystack::platform {
namespace {

using Link = Peers::Link;

// A wait on more descriptors than this is not followed.
constexpr std::size_t kMaxDescriptors = 1024;

constexpr std::uint64_t bit_of(int signal) { return std::uint64_t{1} << (signal - 1); }

// Ctrl-C does not count as a way to end a wait. Nor do the faults, which `faulthandler` catches and which a sleeping
// process cannot cause, or the two signals that the C library keeps for its threads.
constexpr std::uint64_t kSignalsThatWakeNobody = bit_of(SIGINT) | bit_of(SIGSEGV) | bit_of(SIGBUS) | bit_of(SIGFPE) |
                                                 bit_of(SIGILL) | bit_of(SIGABRT) | bit_of(32) | bit_of(33);

struct SharedMapping {
  Address start, end;
  std::uint64_t semaphore;  // The inode, if it is a named POSIX semaphore.
};

std::vector<SharedMapping> shared_mappings_of(Pid pid) {
  const std::string maps = read_proc_file(proc_path(live_thread(pid), "maps")).value_or("");
  if (maps.empty()) return {{0, ~Address{0}, 0}};
  std::vector<SharedMapping> mappings;
  for (std::string_view rest = maps; !rest.empty();) {
    std::string_view line = take_line(rest);
    const std::string_view range = take_word(line);
    if (!take_word(line).ends_with('s')) continue;
    take_word(line);
    take_word(line);
    const std::uint64_t inode = to_number(take_word(line));
    mappings.push_back({to_number(range, 16), to_number(range.substr(range.find('-') + 1), 16),
                        line.starts_with("/dev/shm/sem.") ? inode : 0});
  }
  return mappings;
}

class LinuxKernelView final : public KernelView {
 public:
  ProcessFacts facts_of(Pid pid) override {
    const std::string status = read_proc_file(proc_path(pid, "status")).value_or("");
    const std::string_view caught = status_value(status, "SigCgt");
    const std::uint64_t signals = caught.empty() ? ~std::uint64_t{0} : to_number(caught, 16);
    return {static_cast<Pid>(to_number(status_value(status, "PPid"))), is_forked(pid),
            (signals & ~kSignalsThatWakeNobody & ~bit_of(SIGCHLD)) != 0,
            (signals & bit_of(SIGCHLD)) != 0 ? child_ids(pid) : std::vector<Pid>(), thread_ids(pid)};
  }

  Peers peers_of(Pid pid, const KernelWait& wait) override {
    Peers peers;
    if (wait.kind == KernelWait::Kind::Futex) {
      peers = of_futex(pid, wait);
    } else if (wait.kind == KernelWait::Kind::Child) {
      peers = {Link::Child, children_numbered(pid, wait.child), wait.call.starts_with("wait")};
      peers.is_complete = peers.is_complete && !peers.pids.empty();
    } else if ((wait.call == "flock" || wait.call == "fcntl") && wait.descriptors.size() == 1) {
      peers = of_file_lock(pid, wait.descriptors[0], wait.call == "flock");
    } else if (wait.kind == KernelWait::Kind::Io) {
      const bool is_epoll = wait.call == "epoll_wait" && wait.descriptors.size() == 1;
      peers = of_descriptors(pid, is_epoll ? watched_by_epoll(pid, wait.descriptors[0]) : wait.descriptors);
    } else {
      peers.is_complete = wait.call == "pause";
    }
    // We are about to end, and that may end the wait.
    const bool depends_on_us = std::erase(peers.pids, getpid()) > 0;
    peers.is_complete = peers.is_complete && !depends_on_us && !wait.timed && !wait.uninterruptible;
    std::ranges::sort(peers.pids);
    peers.pids.erase(std::unique(peers.pids.begin(), peers.pids.end()), peers.pids.end());
    return peers;
  }

  std::uint64_t semaphore_at(Pid pid, Address address) override {
    const SharedMapping* mapping = shared_mapping_at(pid, address);
    return mapping != nullptr ? mapping->semaphore : 0;
  }

  std::uint64_t bytes_moved(Pid pid, Pid tid) override {
    const std::string counts = read_proc_file(task_path(pid, tid, "io")).value_or("");
    return to_number(status_value(counts, "rchar")) + to_number(status_value(counts, "wchar"));
  }

  std::optional<Duration> time_asleep(Pid pid, Pid tid) override { return ages_.of(pid, tid); }

 private:
  const OpenFiles& open_files() { return open_files_ ? *open_files_ : open_files_.emplace(); }

  const std::vector<SharedMapping>& shared_mappings(Pid pid) {
    const auto [entry, is_new] = shared_mappings_.try_emplace(pid);
    if (is_new) entry->second = shared_mappings_of(pid);
    return entry->second;
  }

  const SharedMapping* shared_mapping_at(Pid pid, Address address) {
    for (const SharedMapping& mapping : shared_mappings(pid)) {
      if (address >= mapping.start && address < mapping.end) return &mapping;
    }
    return nullptr;
  }

  // A semaphore of `multiprocessing` has a random name, or none any more, so only the same program can have it.
  Peers of_futex(Pid pid, const KernelWait& wait) {
    const SharedMapping* mapping = wait.is_private ? nullptr : shared_mapping_at(pid, wait.address);
    if (mapping == nullptr) return {.is_complete = true};
    if (mapping->semaphore == 0) return {};
    const auto [known, is_new] = semaphores_.try_emplace(mapping->semaphore);
    Peers& peers = known->second;
    if (!is_new) return peers;
    peers = {.link = Link::Semaphore, .semaphore = mapping->semaphore};
    const auto is_it = [&](const SharedMapping& other) { return other.semaphore == peers.semaphore; };
    const std::string program = link_target(proc_path(live_thread(pid), "exe"));
    for (const Pid other : ids_in("/proc")) {
      if (link_target(proc_path(live_thread(other), "exe")) != program) continue;
      if (std::ranges::any_of(shared_mappings(other), is_it)) peers.pids.push_back(other);
    }
    peers.is_complete = !open_files().may_lack_heirs_of(peers.pids);
    return peers;
  }

  // A POSIX lock belongs to a process. The other kinds belong to an open file, and so to all that have inherited it.
  Peers of_file_lock(Pid pid, int descriptor, bool is_flock) {
    if (!file_locks_) file_locks_ = parse_file_locks(read_proc_file("/proc/locks").value_or(""));
    const std::uint64_t inode = to_number(status_value(info_of(pid, descriptor), "ino"));  // From Linux 5.14.
    std::set<std::uint64_t> numbers;
    for (const FileLock& lock : *file_locks_) {
      if (lock.is_waiter && (lock.kind == "FLOCK") == is_flock && (inode == 0 || lock.inode == inode) &&
          (lock.pid == pid || (lock.kind == "OFDLCK" && inode != 0)))
        numbers.insert(lock.number);
    }
    Peers peers{Link::FileLock};
    const auto held = std::ranges::find_if(
        *file_locks_, [&](const FileLock& lock) { return !lock.is_waiter && numbers.contains(lock.number); });
    if (numbers.size() != 1 || held == file_locks_->end()) return peers;
    if (held->kind == "POSIX") return held->pid == 0 ? peers : Peers{Link::FileLock, {held->pid}, true};
    for (const OpenFiles::Use& use : open_files().uses_of(link_of(pid, descriptor))) {
      for (const FileLock& lock : parse_file_locks(info_of(use.pid, use.descriptor), "lock:")) {
        if (lock.kind == held->kind && lock.place == held->place && lock.pid == held->pid)
          peers.pids.push_back(use.pid);
      }
    }
    peers.is_complete = !peers.pids.empty() && !open_files().may_lack_heirs_of(peers.pids);
    // It has the file under another path, as in another container.
    if (peers.pids.empty() && process_exists(held->pid)) peers.pids = {held->pid};
    return peers;
  }

  Peers of_pipe(Pid pid, int descriptor, const std::string& link) {
    const auto access_of = [](Pid owner, int number) {
      const std::string info = info_of(owner, number);
      return info.empty() ? O_RDWR : to_number(status_value(info, "flags"), 8) & O_ACCMODE;
    };
    const auto own = access_of(pid, descriptor);
    const auto [known, is_new] = pipes_.try_emplace({link, own}, Peers{Link::Pipe});
    Peers& peers = known->second;
    if (!is_new) return peers;
    std::vector<Pid> users;
    for (const OpenFiles::Use& use : open_files().uses_of(link)) {
      users.push_back(use.pid);
      if (own == O_RDWR || access_of(use.pid, use.descriptor) != own) peers.pids.push_back(use.pid);
    }
    peers.is_complete = !peers.pids.empty() && !open_files().may_lack_heirs_of(users);
    return peers;
  }

  // Nothing shows whether a socket has an SO_RCVTIMEO, as the clients of databases set it. So only a pair is complete.
  Peers of_socket(Pid pid, int descriptor, const std::string& link) {
    SocketTables& tables = socket_tables_[link_target(proc_path(live_thread(pid), "ns/net"))];
    const std::uint64_t inode = socket_inode(link);
    const std::optional<SocketTables::OtherEnd> end = tables.other_end(pid, descriptor, inode);
    if (!end) return {};
    Peers peers{.link = end->is_server ? Link::Connection : Link::Socket,
                .local_port = tables.find(pid, descriptor, inode)->local_port};
    if (end->inode == 0) return peers;
    for (const OpenFiles::Use& use : open_files().uses_of(fmt::format("socket:[{}]", end->inode)))
      peers.pids.push_back(use.pid);
    peers.is_complete = end->is_of_pair && !peers.pids.empty() && !open_files().may_lack_heirs_of(peers.pids);
    return peers;
  }

  Peers of_descriptors(Pid pid, const std::vector<int>& descriptors) {
    if (descriptors.empty() || descriptors.size() > kMaxDescriptors) return {};
    Peers all{.is_complete = true};
    for (const int descriptor : descriptors) {
      const std::string link = link_of(pid, descriptor);
      const Peers peers = link.starts_with("pipe:[") ? of_pipe(pid, descriptor, link)
                          : socket_inode(link) != 0  ? of_socket(pid, descriptor, link)
                                                     : Peers();
      if (descriptors.size() == 1) return peers;
      // One of several connections is not what the thread waits for.
      if (peers.link != Link::None && all.link != Link::Pipe) all.link = std::min(peers.link, Link::Socket);
      all.pids.insert(all.pids.end(), peers.pids.begin(), peers.pids.end());
      all.is_complete = all.is_complete && peers.is_complete;
    }
    return all;
  }

  std::optional<OpenFiles> open_files_;
  std::optional<std::vector<FileLock>> file_locks_;
  std::map<Pid, std::vector<SharedMapping>> shared_mappings_;
  std::map<std::uint64_t, Peers> semaphores_;
  std::map<std::pair<std::string, std::uint64_t>, Peers> pipes_;  // By the link and the waiter's access mode.
  std::map<std::string, SocketTables> socket_tables_;             // By the link of the network namespace.
  SleepAge ages_;
};

}  // namespace

std::unique_ptr<KernelView> kernel_view() { return std::make_unique<LinuxKernelView>(); }

}  // namespace pystack::platform
