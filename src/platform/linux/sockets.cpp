#include "platform/linux/sockets.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

struct Table {
  std::string_view kernel_name, file, protocol;
};
constexpr std::array kTables{Table{"TCP", "net/tcp", "TCP"},    Table{"TCPv6", "net/tcp6", "TCP"},
                             Table{"UDP", "net/udp", "UDP"},    Table{"UDPv6", "net/udp6", "UDP"},
                             Table{"UNIX", "net/unix", "Unix"}, Table{"UNIX-STREAM", "net/unix", "Unix"}};

std::uint16_t port_of(std::string_view text) {
  return static_cast<std::uint16_t>(to_number(text.substr(text.rfind(':') + 1), 16));
}

// The kernel prints an address as 32-bit words in its own byte order. A socket of IPv6 that serves IPv4 has addresses
// such as ::ffff:127.0.0.1, which are given here as its other end has them.
std::string endpoint(std::string_view text) {
  const std::string_view address = text.substr(0, text.find(':'));
  std::array<std::uint32_t, 4> words{};
  for (std::size_t index = 0; index < std::min(words.size(), address.size() / 8); ++index) {
    words.at(index) = static_cast<std::uint32_t>(to_number(address.substr(8 * index, 8), 16));
  }
  const bool is_mapped = words[0] == 0 && words[1] == 0 && words[2] == htonl(0xFFFF);
  const bool is_long = address.size() > 8 && !is_mapped;
  std::array<char, INET6_ADDRSTRLEN> name{};
  inet_ntop(is_long ? AF_INET6 : AF_INET, is_mapped ? &words[3] : words.data(), name.data(), name.size());
  return fmt::format("{}{}{}:{}", is_long ? "[" : "", name.data(), is_long ? "]" : "", port_of(text));
}

// No file in /proc names the peer of a Unix socket. See sock_diag(7), which knows only our own network namespace.
std::optional<std::uint64_t> unix_peer_of(std::uint64_t inode) {
  const struct {
    nlmsghdr header;
    unix_diag_req body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
            {AF_UNIX, 0, 0, ~0U, static_cast<std::uint32_t>(inode), UDIAG_SHOW_PEER, {~0U, ~0U}}};
  struct {
    nlmsghdr header;
    unix_diag_msg body;
    rtattr attribute;
    std::uint32_t peer;
  } reply{};
  const Descriptor kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel || send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) < 0)
    return std::nullopt;
  const bool has_peer = reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && reply.attribute.rta_type == UNIX_DIAG_PEER;
  return has_peer ? std::optional(reply.peer) : std::nullopt;
}

}  // namespace

std::string Socket::text() const {
  if (protocol == "Unix") return local.empty() ? "a Unix socket" : "Unix socket " + local;
  if (!remote.empty()) return fmt::format("{} socket to {}", protocol, remote);
  return fmt::format("{} socket {}on {}", protocol, is_listening ? "listening " : "", local);
}

void parse_sockets(std::string_view table, std::string_view protocol, IntegerMap<Socket>& sockets) {
  constexpr std::string_view kListening = "0A";
  for (take_line(table); !table.empty();) {
    std::string_view line = take_line(table);
    std::array<std::string_view, 10> fields;
    if (protocol == "Unix") {
      for (std::size_t index = 0; index < 7; ++index) fields.at(index) = take_word(line);
      sockets[to_number(fields[6])] = {protocol, std::string(line)};
      continue;
    }
    for (std::string_view& field : fields) field = take_word(line);
    sockets[to_number(fields[9])] = {protocol, endpoint(fields[1]), port_of(fields[2]) != 0 ? endpoint(fields[2]) : "",
                                     port_of(fields[1]), fields[3] == kListening};
  }
}

std::uint64_t socket_inode(std::string_view link) {
  constexpr std::string_view kPrefix = "socket:[";
  return link.starts_with(kPrefix) ? to_number(link.substr(kPrefix.size())) : 0;
}

void SocketTables::read(Pid pid, std::string_view file, std::string_view protocol) {
  if (!tables_read_.insert(file).second) return;
  parse_sockets(read_proc_file(proc_path(live_thread(pid), file)).value_or(""), protocol, sockets_);
  connections_.clear();
}

const Socket* SocketTables::find(Pid pid, int descriptor, std::uint64_t inode) {
  if (!sockets_.contains(inode)) {
    std::array<char, 32> protocol{};
    getxattr(proc_path(live_thread(pid), fmt::format("fd/{}", descriptor)).c_str(), "system.sockprotoname",
             protocol.data(), protocol.size() - 1);
    for (const Table& table : kTables) {
      if (table.kernel_name == protocol.data()) read(pid, table.file, table.protocol);
    }
  }
  const auto socket = sockets_.find(inode);
  return socket == sockets_.end() ? nullptr : &socket->second;
}

std::optional<SocketTables::OtherEnd> SocketTables::other_end(Pid pid, int descriptor, std::uint64_t inode) {
  const Socket* const found = find(pid, descriptor, inode);
  if (found == nullptr) return std::nullopt;
  const Socket own = *found;
  if (own.protocol == "Unix") {
    const std::optional<std::uint64_t> peer = unix_peer_of(inode);
    if (!peer) return std::nullopt;
    const bool is_peer_named = *peer == 0 || (sockets_.contains(*peer) && !sockets_.at(*peer).local.empty());
    return OtherEnd{*peer, own.local.empty() && is_peer_named, own.local.empty() && !is_peer_named};
  }
  if (own.protocol != "TCP" || own.remote.empty()) return std::nullopt;
  read(pid, "net/tcp", "TCP");
  read(pid, "net/tcp6", "TCP");
  if (connections_.empty()) {
    for (const auto& [number, socket] : sockets_) {
      if (socket.is_listening) listening_ports_.insert(socket.local_port);
      if (socket.protocol == "TCP") connections_[{socket.local, socket.remote}] = number;
    }
  }
  const auto peer = connections_.find({own.remote, own.local});
  return OtherEnd{peer == connections_.end() ? 0 : peer->second, !listening_ports_.contains(own.local_port)};
}

}  // namespace pystack::platform
