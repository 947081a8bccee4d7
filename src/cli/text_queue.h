#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <streambuf>
#include <string>
#include <string_view>

namespace pystack::cli {

// Carries text to a thread that writes it, so that a full pipe or a stopped terminal holds up only that thread. When
// too much has gathered, the oldest texts make way, and a line in their place says how many.
class TextQueue {
 public:
  // Waits until the text is written, which keeps its order with other output, but only briefly, and not at all while
  // the reader is behind. False once the queue is closed.
  bool push(std::string text);

  // Calls `write` for each text, until the queue is closed and empty. If `write` gives false, the queue closes.
  void serve(const std::function<bool(std::string_view)>& write);

  void close();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> texts_;
  std::size_t bytes_ = 0;
  std::size_t dropped_ = 0;
  bool is_idle_ = true;  // All that was pushed is written.
  bool is_behind_ = false;
  bool is_closed_ = false;
};

// Leads `std::cerr` through a TextQueue, until `finish`.
class QueuedStderr final : std::streambuf {
 public:
  QueuedStderr();
  QueuedStderr(const QueuedStderr&) = delete;
  QueuedStderr& operator=(const QueuedStderr&) = delete;
  ~QueuedStderr() override { finish(); }

  // Waits until all is written, however long that takes.
  void finish();

 private:
  std::streamsize xsputn(const char* text, std::streamsize size) override;
  int_type overflow(int_type letter) override;

  std::streambuf* direct_;
  TextQueue queue_;
  std::mutex start_mutex_;
  std::future<void> writer_;  // Started by the first text, since most recordings print nothing until they end.
};

}  // namespace pystack::cli
