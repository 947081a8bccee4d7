#include <future>
#include <thread>

#include "platform/platform.h"

namespace pystack::platform {

bool run_within(Duration limit, std::function<void()> job) {
  std::packaged_task<void()> task(std::move(job));
  std::future<void> outcome = task.get_future();
  std::thread thread(std::move(task));
  const bool ended = outcome.wait_for(limit) == std::future_status::ready;
  ended ? thread.join() : thread.detach();
  if (ended) outcome.get();
  return ended;
}

std::future<void> run_in_background(std::function<void()> job) {
  return std::async(std::launch::async, std::move(job));
}

}  // namespace pystack::platform
