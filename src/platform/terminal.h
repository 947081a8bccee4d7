#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"

namespace pystack::platform {

// The user's terminal as a full screen, from the first `draw` on. It is put back as it was however we end, short of
// SIGKILL, and for as long as Ctrl-Z stops us.
//
// Until `leave`, what we or a command that we launch would print there is held back, and a stdin that was the terminal
// is empty.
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

  // To be called many times a second. It does not wait, except that Ctrl-Z stops us in here.
  virtual Input poll() = 0;

  [[nodiscard]] virtual Size size() const = 0;

  // Replaces all that is shown. A line may set colours, and is cut at the edge.
  virtual void draw(const std::vector<std::string>& lines) = 0;

  // Puts the terminal back and prints what was held. What a command prints later follows, for as long as this lives.
  virtual void leave() = 0;
};

// Null unless stdout is a terminal that can be drawn on, and we are in its foreground. To be called after `supervisor`.
Result<std::unique_ptr<Terminal>> take_terminal();

}  // namespace pystack::platform
