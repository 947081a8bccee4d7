#include "platform/linux/wait_subjects.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <mutex>

#include "base/text.h"
#include "platform/linux/open_files.h"
#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

constexpr std::size_t kMaxNamed = 3;
constexpr std::size_t kMaxWatchedLookedAt = 256;

std::string some_of(const std::vector<std::string>& names, std::size_t total) {
  return abridged_list(total, std::min(names.size(), kMaxNamed), [&](std::size_t index) { return names[index]; });
}

// A zombie has no command line, only a name.
std::string process_text(Pid pid, Secrets secrets) {
  const std::string command = command_text(arguments_of(live_thread(pid)), secrets);
  if (!command.empty()) return fmt::format("process {} ({})", pid, command);
  const std::string status = read_proc_file(proc_path(pid, "status")).value_or("");
  if (status.empty()) return fmt::format("process {}", pid);
  return fmt::format("process {} ({}){}", pid, status_value(status, "Name"),
                     status_value(status, "State").starts_with('Z') ? ", which has ended" : "");
}

// The workers of a server all wait on the same listening socket, so one look at the kernel's table serves them all. A
// socket's inode is unique on the machine, but may be reused, so an answer holds only briefly.
class Listeners {
 public:
  // Empty if it is not known.
  std::string find(std::uint64_t inode) {
    const std::scoped_lock lock(mutex_);
    if (const auto now = std::chrono::steady_clock::now(); now > expiry_) {
      texts_.clear();
      expiry_ = now + std::chrono::seconds(1);
    }
    const auto known = texts_.find(inode);
    return known == texts_.end() ? "" : known->second;
  }

  void add(std::uint64_t inode, const std::string& text) {
    const std::scoped_lock lock(mutex_);
    texts_[inode] = text;
  }

 private:
  std::mutex mutex_;
  IntegerMap<std::string> texts_;
  std::chrono::steady_clock::time_point expiry_;
};

}  // namespace

std::string WaitSubjects::file(int number) {
  std::string link = link_of(pid_, number);
  const std::uint64_t inode = socket_inode(link);
  if (inode == 0) return link;
  static Listeners& listeners = *new Listeners;  // Never destroyed: a job that has timed out may run during the exit.
  if (std::string known = listeners.find(inode); !known.empty()) return known;
  const Socket* const socket = sockets_.find(pid_, number, inode);
  if (socket == nullptr) return link;
  if (socket->is_listening) listeners.add(inode, socket->text());
  return socket->text();
}

// Describes what an epoll descriptor watches. The pipes, eventfds and socket pairs by which an event loop wakes itself
// say least, so they come last.
std::string WaitSubjects::watched_by(int epoll) {
  const std::vector<int> watched = watched_by_epoll(pid_, epoll);
  std::vector<std::string> names(std::min(watched.size(), kMaxWatchedLookedAt));
  for (std::size_t index = 0; index < names.size(); ++index) names[index] = file(watched[index]);
  std::sort(names.begin(), names.end(), [](const std::string& a, const std::string& b) {
    const auto is_plumbing = [](const std::string& name) {
      return name == "a Unix socket" || name.starts_with("anon_inode:") || name.starts_with("pipe:");
    };
    return std::pair(is_plumbing(a), a) < std::pair(is_plumbing(b), b);
  });
  return watched.empty() ? "nothing" : some_of(names, watched.size());
}

std::string WaitSubjects::descriptor(int number) {
  const std::string name = file(number);
  return name == "anon_inode:[eventpoll]" ? watched_by(number) : name;
}

std::string WaitSubjects::child(Pid own_id, Secrets secrets) const {
  const std::vector<Pid> children = children_numbered(pid_, own_id);
  return abridged_list(children.size(), kMaxNamed,
                       [&](std::size_t index) { return process_text(children[index], secrets); });
}

}  // namespace pystack::platform
