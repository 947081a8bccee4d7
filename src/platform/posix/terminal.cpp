#include "platform/terminal.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <termios.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "platform/platform.h"
#include "platform/posix/faults.h"
#include "platform/posix/held_output.h"
#include "platform/posix/system.h"

namespace pystack::platform {
namespace {

// `kEnter` switches to the alternate screen, hides the cursor and turns off line wrapping. `kLeave` undoes that.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeave = "\x1b[m\x1b[?7h\x1b[?25h\x1b[?1049l";

constexpr int kWriteMicroseconds = 500'000;

// This uses select, because poll on macOS does not support /dev/tty.
bool wait_for_room(int device) {
  if (device >= FD_SETSIZE) return false;
  fd_set devices{};
  FD_SET(device, &devices);
  timeval limit{0, kWriteMicroseconds};
  return select(device + 1, nullptr, &devices, nullptr, &limit) > 0;
}

// Writes the text, but gives up on a terminal that accepts nothing, as behind a hung connection.
void send(int device, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(device, text.data(), text.size());
    if (written > 0) {
      text.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EAGAIN || !wait_for_room(device)) {
      return;
    }
  }
}

struct Before {
  int device = -1;
  pid_t process = 0;  // Our own pid. A child has our crash handlers between its fork and its exec, and must not act.
  termios modes{};
};

// The state to restore, or null while the terminal is as we found it. It is global so that a signal handler can reach
// it.
std::atomic<const Before*> to_put_back;

void put_back() {
  const Before* before = to_put_back.exchange(nullptr);
  if (before == nullptr || before->process != getpid()) return;
  send(before->device, kLeave);
  tcflush(before->device, TCIFLUSH);
  tcsetattr(before->device, TCSANOW, &before->modes);
}

// Null once the output is released.
std::atomic<HeldOutput*> to_spill;
std::atomic<pid_t> spilling_process;

void put_back_and_spill() {
  put_back();
  if (HeldOutput* held = to_spill.exchange(nullptr); held != nullptr && spilling_process == getpid()) held->spill();
}

sigset_t set_of(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

class PosixTerminal final : public Terminal {
 public:
  PosixTerminal(Descriptor device, File store) : device_(std::move(device)), held_(std::move(store)) {
    spilling_process = getpid();
    to_spill = &held_;
    on_crash(put_back_and_spill);
    pthread_sigmask(SIG_BLOCK, &job_signals_, nullptr);
  }
  PosixTerminal(const PosixTerminal&) = delete;
  PosixTerminal& operator=(const PosixTerminal&) = delete;
  ~PosixTerminal() override { leave(); }

  Input poll() override {
    Input input;
    const int signal = take_signal(job_signals_, Duration::zero());
    if (signal == SIGTSTP) stop();
    input.is_gone = tcgetpgrp(device_.get()) < 0;
    if (!is_in_foreground()) return input;
    // After SIGSTOP, which gave us no chance to restore the terminal, the shell has set its own modes.
    if (signal == SIGCONT && to_put_back != nullptr) enter();
    // The size is noted before the caller lays its lines out, so that a change in between brings another drawing.
    const Size before = std::exchange(polled_size_, size());
    input.needs_drawing = to_put_back == nullptr || signal == SIGCONT || before != polled_size_;
    if (to_put_back == nullptr) return input;
    std::array<char, 256> keys;
    const ssize_t count = read(device_.get(), keys.data(), keys.size());
    if (count > 0) input.keys.assign(keys.data(), static_cast<std::size_t>(count));
    return input;
  }

  [[nodiscard]] Size size() const override {
    winsize window{};
    const bool is_known = ioctl(device_.get(), TIOCGWINSZ, &window) == 0 && window.ws_col > 0 && window.ws_row > 0;
    return is_known ? Size{window.ws_col, window.ws_row} : Size{80, 24};
  }

  void draw(const std::vector<std::string>& lines) override {
    if (!is_in_foreground()) return;
    if (to_put_back == nullptr) {
      before_ = {device_.get(), getpid(), {}};
      tcgetattr(device_.get(), &before_.modes);
      to_put_back = &before_;
      enter();
    }
    std::string text;
    for (std::size_t row = 0, rows = static_cast<std::size_t>(size().rows); row < rows; ++row) {
      text += fmt::format("\x1b[{};1H\x1b[m\x1b[2K{}", row + 1, row < lines.size() ? lines[row] : "");
    }
    send(device_.get(), text);
  }

  void leave() override {
    put_back();
    pthread_sigmask(SIG_UNBLOCK, &job_signals_, nullptr);
    to_spill = nullptr;
    held_.release();
  }

 private:
  [[nodiscard]] bool is_in_foreground() const { return tcgetpgrp(device_.get()) == getpgrp(); }

  // Ctrl-C and Ctrl-Z stay signals, so that they reach a launched command too.
  void enter() const {
    termios modes = before_.modes;
    modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO | IEXTEN);
    modes.c_iflag &= ~static_cast<tcflag_t>(IXON);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    tcsetattr(device_.get(), TCSANOW, &modes);
    send(device_.get(), kEnter);
  }

  static void stop() {
    put_back();
    const sigset_t stop = set_of({SIGTSTP});
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
    pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  }

  Descriptor device_;
  HeldOutput held_;
  sigset_t job_signals_ = set_of({SIGTSTP, SIGCONT, SIGTTIN, SIGTTOU});
  Before before_;
  Size polled_size_;
};

}  // namespace

Result<std::unique_ptr<Terminal>> take_terminal() {
  const char* kind = std::getenv("TERM");
  if (tcgetpgrp(STDOUT_FILENO) != getpgrp() || (kind != nullptr && std::string_view(kind) == "dumb")) return nullptr;
  // Opened separately, because setting O_NONBLOCK on the inherited descriptor would affect the processes that share it.
  Descriptor device(open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!device) return nullptr;
  // A container may have no folder to write to.
  FileAccess::Opened store = file_access().create_temporary();
  if (!store) store = create_in_memory();
  if (!*store) return fail(ErrorKind::File, "cannot create a temporary file. Set TMPDIR to a folder that takes one.");
  return std::make_unique<PosixTerminal>(std::move(device), std::move(*store));
}

}  // namespace pystack::platform
