#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "base/integer_map.h"
#include "platform/linux/perf_event.h"
#include "target/stack_sampler.h"

namespace pystack::platform {

// Takes each sample with a perf event that fires once, on the software clock. Between requests no timer runs, so a
// thread pays only for the samples that we use.
class PerfSampler final : public StackSampler {
 public:
  explicit PerfSampler(Pid pid) : pid_(pid) {}

  bool is_available() override;
  bool request(Pid tid) override;
  void wait(bool yields) override;
  Outcome take(Pid tid, StackSample& sample) override;

  // Frees the descriptors and the locked memory of threads that have not been asked for lately.
  void close_unused(std::chrono::steady_clock::time_point now);

 private:
  struct Event {
    Descriptor file;
    std::unique_ptr<PerfRing> ring;  // Null if the event could not be opened.
    std::chrono::steady_clock::time_point requested_at;
    std::chrono::nanoseconds period{};
    std::uint64_t tail = 0;      // The position in the ring up to which we have read.
    std::uint64_t cpu_time = 0;  // The event's count when we last saw it.
    int cpu = -1;                // Where the last sample was taken.
    bool excludes_kernel = false;
    bool is_armed = false;
    bool is_in_kernel = false;

    [[nodiscard]] bool has_fired() const { return ring->head() != tail; }
    void set_period(std::chrono::nanoseconds wanted);
    void check_for_kernel();
  };

  [[nodiscard]] Event open(Pid tid) const;

  Pid pid_;
  IntegerMap<Event> events_;  // By thread id.
  std::vector<Pid> awaited_;
  std::vector<std::byte> record_;
  std::chrono::steady_clock::time_point next_closing_;
};

}  // namespace pystack::platform
