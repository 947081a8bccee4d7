#include "cli/text_queue.h"

#include <fmt/format.h>

#include <iostream>
#include <utility>

#include "platform/platform.h"

namespace pystack::cli {
namespace {

constexpr auto kLongestWait = std::chrono::milliseconds(100);
constexpr std::size_t kMostBytes = 1 << 20;

}  // namespace

bool TextQueue::push(std::string text) {
  std::unique_lock lock(mutex_);
  if (is_closed_) return false;
  for (bytes_ += text.size(); bytes_ > kMostBytes && !texts_.empty(); ++dropped_) {
    bytes_ -= texts_.front().size();
    texts_.pop_front();
  }
  texts_.push_back(std::move(text));
  is_idle_ = false;
  changed_.notify_all();
  if (!is_behind_) is_behind_ = !changed_.wait_for(lock, kLongestWait, [&] { return is_idle_ || is_closed_; });
  return !is_closed_;
}

void TextQueue::serve(const std::function<bool(std::string_view)>& write) {
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [&] { return !texts_.empty() || is_closed_; });
    if (texts_.empty()) return;
    std::string text = std::move(texts_.front());
    texts_.pop_front();
    bytes_ -= text.size();
    if (const std::size_t dropped = std::exchange(dropped_, 0); dropped > 0) {
      text.insert(0, fmt::format("warning: {} messages were dropped here, since nobody read them.\n", dropped));
    }
    lock.unlock();
    const bool written = write(text);
    lock.lock();
    if (!written) {
      is_closed_ = true;
      texts_.clear();
    }
    if (!texts_.empty()) continue;
    is_idle_ = true;
    is_behind_ = false;
    changed_.notify_all();
  }
}

void TextQueue::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

QueuedStderr::QueuedStderr() : direct_(std::cerr.rdbuf(this)) {}

void QueuedStderr::finish() {
  queue_.close();
  if (writer_.valid()) writer_.wait();
  std::cerr.rdbuf(direct_);
}

std::streamsize QueuedStderr::xsputn(const char* text, std::streamsize size) {
  const auto write = [this](std::string_view next) {
    direct_->sputn(next.data(), static_cast<std::streamsize>(next.size()));
    direct_->pubsync();
    return true;  // A later message may get through, as when a disk has room again.
  };
  try {
    const std::scoped_lock lock(start_mutex_);
    if (!writer_.valid()) writer_ = platform::run_in_background([this, write] { queue_.serve(write); });
  } catch (const std::system_error&) {
    return direct_->sputn(text, size);  // No thread can be started, and this message may be the one that says so.
  }
  queue_.push({text, static_cast<std::size_t>(size)});
  return size;
}

QueuedStderr::int_type QueuedStderr::overflow(int_type letter) {
  const char text = traits_type::to_char_type(letter);
  if (letter != traits_type::eof()) xsputn(&text, 1);
  return traits_type::not_eof(letter);
}

}  // namespace pystack::cli
