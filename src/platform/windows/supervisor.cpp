#include <fmt/format.h>
#include <io.h>

#include <atomic>
#include <cstdio>
#include <thread>

#include "base/text.h"
#include "platform/platform.h"
#include "platform/windows/command.h"

namespace pystack::platform {
namespace {

using namespace std::chrono_literals;

// A sampler that is behind schedule never sleeps, so it also polls for Ctrl-C at this interval.
constexpr Duration kPollPeriod = 2ms;

// The resolution of the finest timer. Shorter waits spin.
constexpr Duration kTimerStep = 500us;

constexpr DWORD kHighResolution = 2;  // CREATE_WAITABLE_TIMER_HIGH_RESOLUTION

// The event that Ctrl-C sets. It is global and never closed, since the console handler takes no context argument and
// runs on a thread of its own.
HANDLE interruption() {
  static HANDLE event = CreateEventW(nullptr, FALSE, FALSE, nullptr);
  return event;
}

// The console sends each event to a launched command as well, so none is passed on.
BOOL WINAPI on_console_event(DWORD event) {
  SetEvent(interruption());
  // When the console closes, Windows ends us as soon as this handler returns. Blocking gains a few seconds to write.
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

class WindowsSupervisor final : public Supervisor {
 public:
  WindowsSupervisor() { SetConsoleCtrlHandler(on_console_event, TRUE); }

  [[nodiscard]] Instant now() const override { return std::chrono::steady_clock::now(); }

  bool sleep_until(Instant instant) override {
    for (Instant present = now(); !stopping_ && (present < instant || present >= next_poll_); present = now()) {
      wait(instant - present);
      next_poll_ = now() + kPollPeriod;
    }
    return !stopping_;
  }

  Result<Pid> launch(const std::vector<std::string>& command, std::FILE* output) override {
    TRY_SET(Spawn spawn, spawn_for(command));
    spawn.streams = {GetStdHandle(STD_INPUT_HANDLE), GetStdHandle(STD_OUTPUT_HANDLE), GetStdHandle(STD_ERROR_HANDLE)};
    if (output != nullptr) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the C runtime gives a handle as an integer.
      auto* const file = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(output)));
      spawn.streams = {nullptr, file, file};
    }
    tl::expected<Spawned, DWORD> started = spawn.start();
    if (!started) {
      return fail(ErrorKind::CommandNotRunnable,
                  fmt::format("cannot run {}: {}. Give a program, such as `-- python app.py`.",
                              printable(narrow(spawn.program)), reason_for(started.error())));
    }
    command_ = std::move(started->process);
    return started->pid;
  }

  bool end_command() override {
    constexpr DWORD kGraceMilliseconds = 2000;
    return WaitForSingleObject(command_.get(), was_interrupted_ ? kGraceMilliseconds : 0) == WAIT_TIMEOUT &&
           TerminateProcess(command_.get(), 1) != 0;
  }

  void run_interruptibly(const std::function<void()>& job) override {
    const Instant patient_until = now() + 2s;
    std::future<void> done = std::async(std::launch::async, job);
    bool has_warned = false;
    while (done.wait_for(20ms) == std::future_status::timeout) {
      if (WaitForSingleObject(interruption(), 0) == WAIT_OBJECT_0) {
        if (has_warned) TerminateProcess(GetCurrentProcess(), STATUS_CONTROL_C_EXIT);
        stopping_ = was_interrupted_ = true;
      }
      if (has_warned || !was_interrupted_ || now() < patient_until) continue;
      // Print on another thread, since stderr may be what is blocked.
      std::thread([] {
        std::fputs("Still at work on the profile. Another Ctrl-C ends us now, and loses what is not written.\n",
                   stderr);
      }).detach();
      has_warned = true;
    }
    done.get();
  }

  // Windows has no signal to spare: Ctrl-Break would end a launched command.
  bool take_request_to_write() override { return false; }

  [[nodiscard]] bool was_signalled() const override { return was_interrupted_; }

  int wait_for_command() override {
    DWORD status = 0;
    WaitForSingleObject(command_.get(), INFINITE);
    GetExitCodeProcess(command_.get(), &status);
    return static_cast<int>(status);
  }

 private:
  void wait(Duration left) {
    LARGE_INTEGER due;
    due.QuadPart = -left / 100ns;
    const bool sleeps = left >= kTimerStep && SetWaitableTimer(timer_.get(), &due, 0, nullptr, nullptr, FALSE);
    std::array<HANDLE, 3> events{interruption()};
    DWORD endings = 1;
    if (command_) events.at(endings++) = command_.get();
    events.at(endings) = timer_.get();
    const DWORD event = WaitForMultipleObjects(endings + sleeps, events.data(), FALSE, sleeps ? INFINITE : 0);
    stopping_ = event < endings;
    was_interrupted_ = event == 0;
  }

  Handle timer_{CreateWaitableTimerExW(nullptr, nullptr, kHighResolution, TIMER_ALL_ACCESS)};
  Handle command_;
  Instant next_poll_;
  bool stopping_ = false;
  bool was_interrupted_ = false;
};

}  // namespace

std::unique_ptr<Supervisor> supervisor() { return std::make_unique<WindowsSupervisor>(); }

}  // namespace pystack::platform
