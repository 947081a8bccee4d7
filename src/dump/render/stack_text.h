#pragma once

#include <span>
#include <string>

#include "dump/diagnosis/wait_graph.h"

namespace pystack {

struct TextStyle {
  bool colour = false;
  bool full = false;  // Nothing is folded or grouped.

  [[nodiscard]] std::string alarming(const std::string& text) const { return painted("1;31", text); }
  [[nodiscard]] std::string strong(const std::string& text) const { return painted("1", text); }
  [[nodiscard]] std::string faint(const std::string& text) const { return painted("2", text); }

 private:
  [[nodiscard]] std::string painted(const char* code, const std::string& text) const {
    return colour ? "\x1b[" + std::string(code) + "m" + text + "\x1b[0m" : text;
  }
};

// Formats the stack that the members have in common like a Python traceback, followed by any read error. Each line
// starts with `indent`.
std::string stack_text(std::span<const Member> members, const std::string& indent, TextStyle style);

}  // namespace pystack
