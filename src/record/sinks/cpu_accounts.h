#pragma once

#include <span>
#include <vector>

#include "base/integer_map.h"
#include "record/sample.h"
#include "snapshot/python_process.h"

namespace pystack {

// Shares out the CPU time that the kernel has charged to one process among the samples that found its threads on a
// CPU. Each thread has an account, and those that have ended share one.
//
// The kernel's figures lag by a scheduler tick, so they are not read for each sample, but for a batch of them.
class CpuAccounts {
 public:
  static constexpr const char* kNoPythonMarker = "<threads without Python>";
  static constexpr const char* kNotSampledMarker = "<not sampled>";

  // CPU time that no sample can stand for.
  struct Unsampled {
    const char* marker;
    TagSetId tags;
    Duration time;
  };

  // Counts the time from now on, or since the process began if it `is_new`.
  CpuAccounts(const PythonProcess& process, bool is_new);

  // Reads what has been charged since the last call, and scales the weights of each thread's samples to add up to that.
  // The time of a thread that has no sample waits for its next one. Where the kernel's figures cannot be read, as after
  // the process has ended, the scale of the last batch is used.
  void settle(std::span<Sample* const> samples);

  // The same without reading. What was charged since the last call is dropped.
  void estimate(std::span<Sample* const> samples);

  // Removes the time that has waited for a sample, from each account that has at least `least` of it.
  void take_unsampled(Duration least, std::vector<Unsampled>& unsampled);

  // At the end: moves the accounts that have less than `least` into the shared one, where their sum may be more.
  void pool_below(Duration least);

  void forget_tags();

 private:
  struct Account {
    Duration charged{};  // The kernel's figure at the last reading.
    Duration owed{};     // What it has been charged, and has not yet passed on to samples.
    Duration sampled{};  // The weights that the samples of this batch came with.
    double scale = 1;
    TagSetId tags = kNoTags;  // Of its last sample.
    std::uint64_t reading = 0;
    bool has_run_python = false;
  };

  bool read_charges();
  void scale_as_before(std::span<Sample* const> samples);
  Account& account_of(Pid tid);

  const PythonProcess& process_;
  CpuTimes times_;
  IntegerMap<Account> threads_;
  Account ended_;  // Its `charged` is that of the whole process.
  std::uint64_t readings_ = 0;
  bool has_baseline_ = false;  // Whether all that was charged since the last reading is still to be passed on.
};

}  // namespace pystack
