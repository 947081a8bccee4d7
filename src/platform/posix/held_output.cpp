#include "platform/posix/held_output.h"

#include <fcntl.h>

#include <future>

#include "platform/posix/system.h"

namespace pystack::platform {

HeldOutput::HeldOutput(File store) : store_(std::move(store)) {
  const int store_number = fileno(store_.get());
  fcntl(store_number, F_SETFL, O_APPEND);
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    const int stand_in = stream == STDIN_FILENO ? nothing.get() : store_number;
    if (isatty(stream) == 0 || stand_in < 0) continue;
    streams_.at(static_cast<std::size_t>(stream)) = Descriptor(fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    dup2(stand_in, stream);
  }
}

HeldOutput::~HeldOutput() {
  release();
  is_ending_ = true;
  relay_.join();
  pass_on();
}

void HeldOutput::restore_streams() {
  for (std::size_t stream = 0; stream < streams_.size(); ++stream) {
    if (streams_.at(stream)) dup2(streams_.at(stream).get(), static_cast<int>(stream));
  }
}

void HeldOutput::spill() {
  restore_streams();
  pass_on();
}

void HeldOutput::release() {
  if (relay_.joinable()) return;
  restore_streams();
  std::packaged_task<void()> first_pass([this] { pass_on(); });
  const std::future<void> printed = first_pass.get_future();
  relay_ = std::thread([this, first_pass = std::move(first_pass)]() mutable {
    first_pass();
    for (; !is_ending_; std::this_thread::sleep_for(std::chrono::milliseconds(20))) pass_on();
  });
  printed.wait_for(std::chrono::seconds(1));
}

// Stops at the file's current end, since a command may print faster than the terminal can show.
void HeldOutput::pass_on() {
  const int store_number = fileno(store_.get());
  std::array<char, 1 << 14> block;
  const off_t end = lseek(store_number, 0, SEEK_END);
  if (passed_ >= end) return;
  while (passed_ < end) {
    const ssize_t size = pread(store_number, block.data(), block.size(), passed_);
    const ssize_t written = size > 0 ? write(STDOUT_FILENO, block.data(), static_cast<std::size_t>(size)) : 0;
    if (written <= 0) return;
    passed_ += written;
    ++blocks_passed_on;
  }
  free_start_of(store_number, passed_);
}

}  // namespace pystack::platform
