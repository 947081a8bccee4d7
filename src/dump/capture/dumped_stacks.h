#pragma once

#include <map>
#include <memory>
#include <span>

#include "dump/capture/dump.h"

namespace pystack {

// The deepest stack whose locals and locks are read during a pause, which must stay short.
constexpr std::size_t kMaxFramesInPause = 200;

// The text of `Activity::error` for a stack of this quality. Empty for a complete stack.
const char* error_of(python::Quality quality);

// Turns frames of the target into those of a dump.
class DumpedStacks {
 public:
  // The most frames whose locals one dump shows. Each may cost some hundred reads.
  static constexpr std::size_t kMaxFramesWithLocals = 100'000;

  explicit DumpedStacks(const DumpRequest& request) : request_(request) {}

  // When to check that a frame has not moved on since the sample. With `Now`, a frame that has moved gets no locals.
  // With `Later`, the caller leaves that to a `Recheck`.
  enum class Check : std::uint8_t { Now, Later };
  std::shared_ptr<const Frames> of(const python::Thread& thread, const python::Variables& variables,
                                   Check check = Check::Now);
  std::shared_ptr<const Frames> of(std::span<const python::LiveFrame> frames, const python::Variables& variables,
                                   Check check = Check::Now);

  [[nodiscard]] bool left_out_locals() const { return frames_with_locals_ > kMaxFramesWithLocals; }

 private:
  Frames convert(std::span<const python::LiveFrame> frames, const python::Variables& variables, Check check);

  std::string copy_of(const std::string& name);

  // Threads and tasks whose frames have the same code and instructions share one converted stack.
  using Key = std::vector<std::pair<const python::Code*, std::uint32_t>>;
  struct Shared {
    std::vector<python::LiveFrame> first;  // Keeps alive the `Code` objects to which the key points.
    std::shared_ptr<const Frames> frames;
  };

  const DumpRequest& request_;
  std::size_t frames_with_locals_ = 0;
  std::size_t size_of_long_names_ = 0;
  std::map<Key, Shared> shared_;
  Key key_;
};

}  // namespace pystack
