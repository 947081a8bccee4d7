#include <fcntl.h>
#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <future>
#include <random>
#include <set>
#include <string>
#include <thread>

#include "catch.h"
#include "platform/linux/procfs.h"
#include "platform/linux/syscall_file.h"

namespace pystack::platform {
namespace {

using State = SyscallFile::State;

// As `proc_pid_syscall` in Linux's fs/proc/base.c prints it.
std::string text_of(const SyscallFile& file) {
  std::string text = std::to_string(file.call.number);
  if (file.call.number >= 0) {
    for (const std::uint64_t argument : file.call.arguments) text += fmt::format(" {:#x}", argument);
  }
  return text + fmt::format(" {:#x} {:#x}\n", file.sp, file.pc);
}

SyscallFile random_file(std::mt19937_64& random) {
  const auto word = [&] {
    const std::uint64_t bits = random();
    return bits >> random() % 64;
  };
  SyscallFile file{State::Blocked, {}, word(), word()};
  if (random() % 4 == 0) return file;
  file.call.number = static_cast<std::int64_t>(random() % 500);
  for (std::uint64_t& argument : file.call.arguments) argument = word();
  return file;
}

template <class Predicate>
std::set<std::int64_t> calls_where(Predicate holds) {
  std::set<std::int64_t> numbers;
  for (std::int64_t number = -1; number < 1000; ++number) {
    if (holds(number)) numbers.insert(number);
  }
  return numbers;
}

TEST_CASE("syscall file: each of the kernel's three forms is parsed") {
  CHECK(parse_syscall_file("running\n") == SyscallFile{State::Running});
  CHECK(parse_syscall_file("-1 0x7ffc10 0x4011a0\n") == SyscallFile{State::Blocked, {}, 0x7ffc10, 0x4011a0});
  CHECK(parse_syscall_file("202 0x55d0 0x189 0x0 0x1 0x2 0xffffffffffffffff 0x7ffc10 0x4011a0\n") ==
        SyscallFile{State::Blocked, {202, {0x55d0, 0x189, 0, 1, 2, ~0ULL}}, 0x7ffc10, 0x4011a0});
}

TEST_CASE("syscall file: any other text says nothing about the thread") {
  for (const char* text : {"", "\n", "run\n", "-1\n", "0 0x1 0x2\n", "-1 0x1 0x2 0x3\n", "-1 1 2\n", "-1 0x 0x2\n",
                           "-1 0x10000000000000000 0x2\n", "-1 0x-1 0x2\n"}) {
    INFO(text);
    CHECK(parse_syscall_file(text) == SyscallFile());
  }
}

TEST_CASE("syscall file: random content is read back exactly, and is refused if it is cut short") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    const SyscallFile file = random_file(random);
    const std::string text = text_of(file);
    INFO(text);
    REQUIRE(parse_syscall_file(text) == file);
    REQUIRE(parse_syscall_file(text.substr(0, random() % text.size())) == SyscallFile());
  }
}

TEST_CASE("syscall file: a real thread shows the read in which it is blocked") {
  std::array<int, 2> ends{};
  REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
  const Descriptor reading(ends[0]);
  std::array<char, 7> buffer{};
  std::promise<Pid> started;
  [[maybe_unused]] const std::future<ssize_t> reader = std::async(std::launch::async, [&] {
    started.set_value(gettid());
    return read(reading.get(), buffer.data(), buffer.size());
  });
  const Descriptor writing(ends[1]);  // Closed first, which ends the read.
  const std::string path = task_path(getpid(), started.get_future().get(), "syscall");

  SyscallFile file;
  do {
    std::this_thread::yield();
    file = parse_syscall_file(read_proc_file(path).value_or(""));
  } while (file.state != State::Unknown && file.call.number != SYS_read);
  CHECK(file.call.arguments[1] == reinterpret_cast<Address>(buffer.data()));
  CHECK(file.call.arguments[2] == buffer.size());
  CHECK(wait_in_linux_call(file.call, [](Address, std::span<std::byte>) { return false; }).descriptors ==
        std::vector{reading.get()});
}

TEST_CASE("the calls that survive a stop have the numbers in the system's headers") {
  std::set<std::int64_t> expected{SYS_futex, SYS_nanosleep,    SYS_clock_nanosleep, SYS_restart_syscall,
                                  SYS_ppoll, SYS_pselect6,     SYS_wait4,           SYS_waitid,
                                  SYS_flock, SYS_rt_sigsuspend};
#ifdef SYS_poll  // aarch64 has only the successors of these calls.
  expected.insert({SYS_pause, SYS_poll, SYS_select});
#endif
  CHECK(calls_where([](std::int64_t number) { return is_restarted_after_stop({number, {}}); }) == expected);
}

TEST_CASE("the calls whose writes a stop can cut have the numbers in the system's headers") {
  const auto longer_than = [](std::uint64_t size) {
    return calls_where([&](std::int64_t number) { return may_write_more_than({number, {1, 0x1000, 100}}, size); });
  };
  CHECK(longer_than(99) == std::set<std::int64_t>{SYS_write, SYS_sendto, SYS_writev, SYS_sendmsg});
  CHECK(longer_than(100) == std::set<std::int64_t>{SYS_writev, SYS_sendmsg});
}

}  // namespace
}  // namespace pystack::platform
