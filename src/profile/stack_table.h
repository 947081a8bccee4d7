#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/integer_map.h"

namespace pystack {

using FunctionId = std::uint32_t;
using FrameId = std::uint32_t;
using StackId = std::uint32_t;

constexpr StackId kEmptyStack = 0;
constexpr int kNoLine = -1;

enum class FrameKind : std::uint8_t {
  Python,
  Marker,  // Such as `<GC>`. It has no location.
  Group,   // The process or thread in which a stack is rooted. It has no location.
  Native,  // Machine code from a file.
  Jit,     // Machine code that was made at run time.
};

struct Function {
  FrameKind kind = FrameKind::Python;
  std::string name;
  std::string file;
  int first_line = kNoLine;
  std::string module{};  // For native code: the binary's name. Shown as the location if `file` is empty.

  bool operator==(const Function&) const = default;

  // Without its class. A Python function has one in its name only from 3.11.
  [[nodiscard]] std::string_view bare_name() const { return std::string_view(name).substr(name.rfind('.') + 1); }
};

// Its file, or else its module. Empty for a marker.
inline const std::string& place_of(const Function& function) {
  return function.file.empty() ? function.module : function.file;
}

struct Frame {
  FunctionId function = 0;
  int line = kNoLine;
};

// Interns functions, frames and stacks. Stacks form a prefix tree, in which a caller's id is below its callees'.
class StackTable {
 public:
  FunctionId intern(const Function& function);
  FrameId intern(Frame frame);
  FrameId intern_label(FrameKind kind, std::string name);

  // The stack in which `frame` is called from `caller`.
  StackId push(StackId caller, FrameId frame);

  [[nodiscard]] const Function& function(FunctionId id) const { return functions_[id]; }
  [[nodiscard]] const Frame& frame(FrameId id) const { return frames_[id]; }
  [[nodiscard]] StackId caller(StackId id) const { return stacks_[id].caller; }
  [[nodiscard]] FrameId innermost(StackId id) const { return stacks_[id].frame; }

  // The frames of a stack, outermost first.
  [[nodiscard]] std::vector<FrameId> frames_of(StackId id) const;
  void frames_of(StackId id, std::vector<FrameId>& frames) const;

  [[nodiscard]] std::size_t function_count() const { return functions_.size(); }
  [[nodiscard]] std::size_t frame_count() const { return frames_.size(); }
  [[nodiscard]] std::size_t stack_count() const { return stacks_.size(); }

 private:
  struct Node {
    StackId caller;
    FrameId frame;
    StackId first_callee = kEmptyStack;  // Kept here, not in `stack_ids_`, since most stacks have only one callee.
  };
  struct FunctionHash {
    std::size_t operator()(const Function& function) const;
  };

  std::vector<Function> functions_;
  std::vector<Frame> frames_;
  std::vector<Node> stacks_{Node{kEmptyStack, 0}};
  tsl::robin_map<Function, FunctionId, FunctionHash> function_ids_;
  IntegerMap<FrameId> frame_ids_;
  IntegerMap<StackId> stack_ids_;
};

// `name (file:line)`, `name (module)`, or the bare name of a frame that has no location. It is not escaped.
std::string frame_text(const Function& function, int line);
std::string frame_text(const StackTable& stacks, FrameId id);

// Like `frame_text`, at the function's first line, or `name (file)` if that line is not known.
std::string function_text(const Function& function);

}  // namespace pystack
