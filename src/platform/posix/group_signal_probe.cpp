#include "platform/posix/group_signal_probe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "platform/posix/signals.h"
#include "platform/posix/system.h"

namespace pystack::platform {
namespace {

// How long the child waits for the signal. Some supervisors, such as `timeout`, signal us first and the group just
// after.
constexpr auto kGrace = std::chrono::milliseconds(30);
constexpr int kAnswerMilliseconds = 1000;

[[noreturn]] void serve_queries(int socket) {
  // `pkill` and `pidof` must not find the child under our name: a signal sent to both of us would look like a signal to
  // the group.
  rename_process("signal-probe");

  // The child must not keep any of our pipes open, or their readers would never see the end.
  socket = dup2(socket, STDIN_FILENO);
  if (socket < 0) _exit(1);
  close_descriptors_from(socket + 1);
  for (int signal = 0; recv(socket, &signal, sizeof signal, 0) > 0;) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, signal);
    const int got = take_signal(wanted, kGrace);
    send(socket, &got, sizeof got, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

GroupSignalProbe::GroupSignalProbe() {
  std::array<int, 2> ends{-1, -1};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) return;
  socket_ = Descriptor(ends[0]);
  fcntl(ends[0], F_SETFD, FD_CLOEXEC);
  const Descriptor theirs(ends[1]);
  const SignalsHeld held;  // The child keeps all signals blocked, so each stays pending until we ask about it.
  pid_ = fork();
  if (pid_ != 0) return;
  close(ends[0]);
  serve_queries(theirs.get());
}

GroupSignalProbe::~GroupSignalProbe() {
  if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
}

bool GroupSignalProbe::has_received(int signal) const {
  pollfd answer{socket_.get(), POLLIN, 0};
  int got = 0;
  const bool has_answered = send(socket_.get(), &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
                            poll(&answer, 1, kAnswerMilliseconds) > 0 && recv(socket_.get(), &got, sizeof got, 0) > 0;
  // A late answer would be mistaken for the answer to the next query.
  if (!has_answered) shutdown(socket_.get(), SHUT_RDWR);
  return has_answered && got == signal;
}

}  // namespace pystack::platform
