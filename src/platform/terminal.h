#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"

namespace pystack::platform {

// The user's terminal in full-screen mode, from the first `draw` on. It is restored however we exit, except by SIGKILL,
// and while Ctrl-Z has us stopped.
//
// Until `leave`, whatever we or a launched command would print to the terminal is held back, and a stdin that was the
// terminal reads as empty.
class Terminal {
 public:
  struct Size {
    int columns = 0;
    int rows = 0;

    bool operator==(const Size&) const = default;
  };

  struct Input {
    std::string keys;
    bool needs_drawing = false;  // The size has changed, or we are back in the foreground.
    bool is_gone = false;
  };

  Terminal() = default;
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  virtual ~Terminal() = default;

  // Call this many times a second. It does not block, but it is where Ctrl-Z stops the process.
  virtual Input poll() = 0;

  [[nodiscard]] virtual Size size() const = 0;

  // Replaces all that is shown. A line may set colours, and is cut at the edge.
  virtual void draw(const std::vector<std::string>& lines) = 0;

  // Restores the terminal and prints the held output. A command's later output is relayed as long as this object lives.
  virtual void leave() = 0;
};

// Returns null unless stdout is a terminal that can be drawn on and we are in its foreground. Call it after
// `supervisor`.
Result<std::unique_ptr<Terminal>> take_terminal();

}  // namespace pystack::platform
