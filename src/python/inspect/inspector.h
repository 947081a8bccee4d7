#pragma once

#include <optional>

#include "python/inspect/requests.h"
#include "python/inspect/waits.h"

namespace pystack::python {

// Reads what the frames of one interpreter hold, wait for, and work on.
struct Inspector {
  Inspector(const Objects& objects, CodeCache& codes) : variables(objects, codes) {}

  Variables variables;
  ReadSet unused;
  AwaitChains chains{variables, unused};
  Futures futures{variables, unused};
  Waits waits{variables, chains};
  Requests requests{variables, futures, chains};
};

// Keeps an `Inspector` for a recording. One tick mostly looks at the same objects as the last, so their memory is
// copied with a single read.
class InspectorCache {
 public:
  InspectorCache(const Objects& objects, CodeCache& codes)
      : memory_(objects.memory().target()), objects_(objects.layout(), memory_), codes_(codes) {}

  // Must come first, and after each sample of the threads.
  void refresh() {
    memory_.load_viewed(kPageSize);
    if (refreshes_++ % kRefreshesPerInspector == 0) inspector_.emplace(objects_, codes_);
    inspector_->unused.clear();
  }

  [[nodiscard]] Inspector& inspector() { return *inspector_; }

 private:
  static constexpr std::size_t kPageSize = 512;

  // An inspector remembers types and code objects by their addresses, which others may take in time.
  static constexpr std::uint64_t kRefreshesPerInspector = 1024;

  PageCache memory_;
  Objects objects_;
  CodeCache& codes_;
  std::optional<Inspector> inspector_;
  std::uint64_t refreshes_ = 0;
};

}  // namespace pystack::python
