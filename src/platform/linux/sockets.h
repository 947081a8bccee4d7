#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/address.h"
#include "base/integer_map.h"

namespace pystack::platform {

// A line of /proc/PID/net/tcp, udp or unix.
struct Socket {
  std::string_view protocol;  // "TCP", "UDP" or "Unix".
  std::string local = {};     // An address with its port, or the path of a Unix socket. Empty if it has no name.
  std::string remote = {};    // Empty for a Unix socket, and if it is not connected.
  std::uint16_t local_port = 0;
  bool is_listening = false;

  // Such as "TCP socket to 10.0.0.7:5432".
  [[nodiscard]] std::string text() const;
};

// Adds the sockets of one table, by their inodes.
void parse_sockets(std::string_view table, std::string_view protocol, IntegerMap<Socket>& sockets);

// The inode in a link such as "socket:[1234]". 0 if the link is not a socket's.
std::uint64_t socket_inode(std::string_view link);

// The sockets of one network namespace. Each table is read when it is first needed: listing TCP sockets takes the
// kernel milliseconds, however few there are.
class SocketTables {
 public:
  // Null if the descriptor is no socket of the three protocols. The result is valid until the next call.
  const Socket* find(Pid pid, int descriptor, std::uint64_t inode);

  struct OtherEnd {
    std::uint64_t inode = 0;  // 0 if it is not in this namespace, or has not been accepted yet.
    bool is_server = false;   // It is the end that `accept` gives.
    bool is_of_pair = false;  // Neither end has a name, as after `socketpair`.
  };

  // Nothing unless the socket is connected.
  std::optional<OtherEnd> other_end(Pid pid, int descriptor, std::uint64_t inode);

 private:
  void read(Pid pid, std::string_view file, std::string_view protocol);

  std::set<std::string_view> tables_read_;
  IntegerMap<Socket> sockets_;
  std::map<std::pair<std::string, std::string>, std::uint64_t> connections_;  // By the local and the remote address.
  std::set<std::uint16_t> listening_ports_;
};

}  // namespace pystack::platform
