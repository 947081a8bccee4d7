#include "platform/linux/wait_subjects.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <mutex>

#include "base/text.h"
#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

constexpr std::size_t kMaxNamed = 3;
constexpr std::size_t kMaxWatchedLookedAt = 256;

struct Table {
  std::string_view kernel_name, file, protocol;
};
constexpr std::array kTables{Table{"TCP", "net/tcp", "TCP"},    Table{"TCPv6", "net/tcp6", "TCP"},
                             Table{"UDP", "net/udp", "UDP"},    Table{"UDPv6", "net/udp6", "UDP"},
                             Table{"UNIX", "net/unix", "Unix"}, Table{"UNIX-STREAM", "net/unix", "Unix"}};

// The kernel prints an address as 32-bit words in its own byte order.
std::string endpoint(std::string_view text) {
  const std::string_view address = text.substr(0, text.find(':'));
  const std::uint64_t port = to_number(text.substr(std::min(text.size(), address.size() + 1)), 16);
  std::array<std::uint32_t, 4> words{};
  for (std::size_t index = 0; index < std::min(words.size(), address.size() / 8); ++index) {
    words.at(index) = static_cast<std::uint32_t>(to_number(address.substr(8 * index, 8), 16));
  }
  const bool is_long = address.size() > 8;
  std::array<char, INET6_ADDRSTRLEN> name{};
  inet_ntop(is_long ? AF_INET6 : AF_INET, words.data(), name.data(), name.size());
  return is_long ? fmt::format("[{}]:{}", name.data(), port) : fmt::format("{}:{}", name.data(), port);
}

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
    if (text.starts_with("TCP socket listening")) texts_[inode] = text;
  }

 private:
  std::mutex mutex_;
  IntegerMap<std::string> texts_;
  std::chrono::steady_clock::time_point expiry_;
};

}  // namespace

void parse_sockets(std::string_view table, std::string_view protocol, IntegerMap<std::string>& sockets) {
  constexpr std::string_view kListening = "0A";
  for (take_line(table); !table.empty();) {
    std::string_view line = take_line(table);
    std::array<std::string_view, 10> fields;
    if (protocol == "Unix") {
      for (std::size_t index = 0; index < 7; ++index) fields.at(index) = take_word(line);
      sockets[to_number(fields[6])] = line.empty() ? "a Unix socket" : fmt::format("Unix socket {}", line);
      continue;
    }
    for (std::string_view& field : fields) field = take_word(line);
    const bool has_peer = !fields[2].ends_with(":0000");
    const char* relation = has_peer ? "to" : fields[3] == kListening ? "listening on" : "on";
    sockets[to_number(fields[9])] =
        fmt::format("{} socket {} {}", protocol, relation, endpoint(fields[has_peer ? 2 : 1]));
  }
}

std::string WaitSubjects::file(int number) {
  constexpr std::string_view kSocket = "socket:[";
  const std::string link = proc_path(live_thread(pid_), fmt::format("fd/{}", number));
  std::error_code ignored;
  std::string name = std::filesystem::read_symlink(link, ignored);
  if (!name.starts_with(kSocket)) return name;
  const std::uint64_t inode = to_number(std::string_view(name).substr(kSocket.size()));
  static Listeners& listeners = *new Listeners;  // Never destroyed: a job that has timed out may run during the exit.
  if (std::string known = listeners.find(inode); !known.empty()) return known;
  // Listing TCP sockets takes the kernel milliseconds, however few there are, so read only the table of this protocol.
  std::array<char, 32> protocol{};
  getxattr(link.c_str(), "system.sockprotoname", protocol.data(), protocol.size() - 1);
  for (const Table& table : kTables) {
    if (table.kernel_name != protocol.data() || !tables_read_.insert(table.file).second) continue;
    parse_sockets(read_proc_file(proc_path(live_thread(pid_), table.file)).value_or(""), table.protocol, sockets_);
  }
  const auto socket = sockets_.find(inode);
  if (socket == sockets_.end()) return name;
  listeners.add(inode, socket->second);
  return socket->second;
}

// Describes what an epoll descriptor watches. The pipes, eventfds and socket pairs by which an event loop wakes itself
// say least, so they come last.
std::string WaitSubjects::watched_by(int epoll) {
  const std::string info = read_proc_file(proc_path(live_thread(pid_), fmt::format("fdinfo/{}", epoll))).value_or("");
  std::vector<std::string> names;
  std::size_t total = 0;
  for (std::string_view rest = info; !rest.empty();) {
    std::string_view line = take_line(rest);
    if (take_word(line) != "tfd:" || ++total > kMaxWatchedLookedAt) continue;
    names.push_back(file(static_cast<int>(to_number(take_word(line)))));
  }
  std::sort(names.begin(), names.end(), [](const std::string& a, const std::string& b) {
    const auto is_plumbing = [](const std::string& name) {
      return name == "a Unix socket" || name.starts_with("anon_inode:") || name.starts_with("pipe:");
    };
    return std::pair(is_plumbing(a), a) < std::pair(is_plumbing(b), b);
  });
  return total == 0 ? "nothing" : some_of(names, total);
}

std::string WaitSubjects::descriptor(int number) {
  const std::string name = file(number);
  return name == "anon_inode:[eventpoll]" ? watched_by(number) : name;
}

std::string WaitSubjects::child(Pid own_id, Secrets secrets) const {
  std::vector<std::string> names;
  std::size_t total = 0;
  for (const Pid next : child_ids(pid_)) {
    const std::string status = own_id == 0 ? "" : read_proc_file(proc_path(next, "status")).value_or("");
    const std::vector<Pid> ids = to_ids(status_value(status, "NSpid"));
    if (own_id != 0 && std::find(ids.begin(), ids.end(), own_id) == ids.end()) continue;
    if (++total <= kMaxNamed) names.push_back(process_text(next, secrets));
  }
  return some_of(names, total);
}

}  // namespace pystack::platform
