#pragma once

#include <map>
#include <memory>
#include <span>

#include "dump/capture/dump.h"
#include "dump/capture/locals_reader.h"

namespace pystack {

// The deepest stack whose locals and locks are read during a pause, which must stay short.
constexpr std::size_t kMaxFramesInPause = 200;

// The text of `Activity::error` for a stack of this quality. Empty for a complete stack.
const char* error_of(python::Quality quality);

struct DumpedStack {
  std::shared_ptr<const Frames> frames;  // Never null.
  Locals locals = {};
};

// Turns frames of the target into those of a dump.
class DumpedStacks {
 public:
  using Check = LocalsReader::Check;

  explicit DumpedStacks(const DumpRequest& request) : request_(request), locals_(request.secrets) {}

  // With locals, if the request asks for them.
  DumpedStack of(const python::Thread& thread, const python::Variables& variables, Check check = Check::Now);

  std::shared_ptr<const Frames> of(std::span<const python::LiveFrame> frames);

  LocalsReader& locals() { return locals_; }

 private:
  Frames convert(std::span<const python::LiveFrame> frames);

  std::string copy_of(const std::string& name);

  // Threads and tasks whose frames have the same code and instructions share one converted stack.
  using Key = std::vector<std::pair<const python::Code*, std::uint32_t>>;
  struct Shared {
    std::vector<python::LiveFrame> first;  // Keeps alive the `Code` objects to which the key points.
    std::shared_ptr<const Frames> frames;
  };

  const DumpRequest& request_;
  LocalsReader locals_;
  std::size_t size_of_long_names_ = 0;
  std::map<Key, Shared> shared_;
  Key key_;
};

}  // namespace pystack
