#include "platform/linux/group_witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

// Some supervisors, such as `timeout`, signal their child first and the group just after.
constexpr timespec kGrace{0, 30'000'000};
constexpr int kAnswerMilliseconds = 1000;

[[noreturn]] void answer_questions(int socket) {
  // `pkill` and `pidof` must not find it under our name: a signal to both would look like one to the group.
  constexpr std::string_view kName = "witness";
  prctl(PR_SET_NAME, kName.data());  // NOLINT(bugprone-suspicious-stringview-data-usage): it is a literal.
  const std::size_t room = read_proc_file("/proc/self/cmdline").value_or("").size();
  if (room > kName.size()) kName.copy(static_cast<char*>(std::memset(program_invocation_name, 0, room)), kName.size());

  // Nor may it keep any pipe of ours open.
  socket = dup2(socket, STDIN_FILENO);
  closefrom(socket + 1);
  for (int signal = 0; recv(socket, &signal, sizeof signal, 0) > 0;) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, signal);
    const int got = sigtimedwait(&wanted, nullptr, &kGrace);
    send(socket, &got, sizeof got, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

GroupWitness::GroupWitness() {
  std::array<int, 2> ends{-1, -1};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  pid_ = fork();
  if (pid_ != 0) return;
  close(ends[0]);
  answer_questions(theirs.get());
}

GroupWitness::~GroupWitness() {
  if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
}

bool GroupWitness::also_got(int signal) const {
  pollfd answer{socket_.get(), POLLIN, 0};
  int got = 0;
  return send(socket_.get(), &signal, sizeof signal, MSG_NOSIGNAL) > 0 && poll(&answer, 1, kAnswerMilliseconds) > 0 &&
         recv(socket_.get(), &got, sizeof got, 0) > 0 && got == signal;
}

}  // namespace pystack::platform
