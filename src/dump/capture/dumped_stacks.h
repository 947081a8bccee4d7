#pragma once

#include <map>
#include <memory>
#include <span>

#include "dump/capture/dump.h"

namespace pystack {

// A short pause has time to read what a stack of this many frames holds.
constexpr std::size_t kMaxFramesInPause = 200;

// As `Activity::error`.
const char* error_of(python::Quality quality);

// Turns frames of the target into those of a dump.
class DumpedStacks {
 public:
  // Frames whose locals one dump shows. Each may cost some hundred reads.
  static constexpr std::size_t kMaxFramesWithLocals = 100'000;

  explicit DumpedStacks(const DumpRequest& request) : request_(request) {}

  // A frame that has moved on since the sample gets no locals, unless they are to be confirmed by a `SecondLook`.
  enum class Check : std::uint8_t { Now, Later };
  std::shared_ptr<const Frames> of(const python::Thread& thread, const python::Variables& variables,
                                   Check check = Check::Now);
  std::shared_ptr<const Frames> of(std::span<const python::LiveFrame> frames, const python::Variables& variables,
                                   Check check = Check::Now);

  [[nodiscard]] bool left_out_locals() const { return frames_with_locals_ > kMaxFramesWithLocals; }

 private:
  Frames convert(std::span<const python::LiveFrame> frames, const python::Variables& variables, Check check);

  std::string copy_of(const std::string& name);

  using Key = std::vector<std::pair<const python::Code*, std::uint32_t>>;
  struct Shared {
    std::vector<python::LiveFrame> first;  // Keeps the codes of the key from being freed.
    std::shared_ptr<const Frames> frames;
  };

  const DumpRequest& request_;
  std::size_t frames_with_locals_ = 0;
  std::size_t size_of_long_names_ = 0;
  std::map<Key, Shared> shared_;
  Key key_;
};

}  // namespace pystack
