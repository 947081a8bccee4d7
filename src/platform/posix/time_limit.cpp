#include <csignal>
#include <future>
#include <thread>

#include "platform/platform.h"

namespace pystack::platform {

bool run_within(Duration limit, std::function<void()> job) {
  // The job may pause the target. Block the job-control signals, so that Ctrl-Z cannot stop us during that pause.
  sigset_t stops;
  sigset_t before;
  sigemptyset(&stops);
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) sigaddset(&stops, signal);
  pthread_sigmask(SIG_BLOCK, &stops, &before);

  std::packaged_task<void()> task(std::move(job));
  std::future<void> outcome = task.get_future();
  std::thread thread(std::move(task));
  const bool ended = outcome.wait_for(limit) == std::future_status::ready;
  ended ? thread.join() : thread.detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (ended) outcome.get();
  return ended;
}

}  // namespace pystack::platform
