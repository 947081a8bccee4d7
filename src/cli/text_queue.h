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

// Passes text to a writer thread, so that a full pipe or a stopped terminal blocks only that thread. If too much
// accumulates, the oldest texts are dropped, and a line in their place says how many.
class TextQueue {
 public:
  // Queues the text, and waits briefly for it to be written, so that it keeps its order with other output. Does not
  // wait while the reader is behind. Returns false once the queue is closed.
  bool push(std::string text);

  // Calls `write` for each text, until the queue is closed and empty. If `write` returns false, the queue closes.
  void serve(const std::function<bool(std::string_view)>& write);

  void close();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> texts_;
  std::size_t bytes_ = 0;
  std::size_t dropped_ = 0;
  bool is_idle_ = true;  // Everything pushed has been written.
  bool is_behind_ = false;
  bool is_closed_ = false;
};

// Redirects `std::cerr` through a TextQueue, until `finish`.
class QueuedStderr final : std::streambuf {
 public:
  QueuedStderr();
  QueuedStderr(const QueuedStderr&) = delete;
  QueuedStderr& operator=(const QueuedStderr&) = delete;
  ~QueuedStderr() override { finish(); }

  // Blocks, with no timeout, until all queued text is written.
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
