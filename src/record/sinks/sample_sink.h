#pragma once

#include <span>

#include "record/sample.h"
#include "snapshot/python_process.h"

namespace pystack {

// Takes the stream of a recording's samples. The profile, `top` and the stall watch are each one of these.
class SampleSink {
 public:
  SampleSink() = default;
  SampleSink(const SampleSink&) = delete;
  SampleSink& operator=(const SampleSink&) = delete;
  virtual ~SampleSink() = default;

  // The recording of this process begins now. It `is_new` if all its life so far falls within the recording.
  virtual void begin(const PythonProcess& /*process*/, bool /*is_new*/) {}

  // The profile has been emptied, and its time counts from `origin`. It is called for the first period too.
  virtual void begin_period(Instant /*origin*/) {}

  // Each tick is one `begin_tick`, and then one `add` for each process that could be read.
  virtual void begin_tick(const Tick& /*tick*/) {}
  virtual void add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) = 0;

  // No more samples of this process will come: it has ended or made an exec, or the recording is over.
  virtual void remove(const PythonProcess& /*process*/) {}

  // Passes on whatever it has held back, because the profile is about to be read.
  virtual void flush() {}

  // The profile's tables of stacks and tags have been replaced by empty ones. The ids that it has kept are of the old.
  virtual void change_tables(const StackTable& /*old*/, StackTable& /*fresh*/) {}
};

}  // namespace pystack
