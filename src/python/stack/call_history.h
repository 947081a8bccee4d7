#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/integer_map.h"
#include "python/code/code_cache.h"

namespace pystack::python {

// Where one code object calls one function.
class CallSites {
 public:
  // Begins with the lines on which `caller` mentions `callee`.
  CallSites(const Code& caller, const Code& callee);

  // Notes an instruction that is proven to make the call.
  void add(const Code& caller, std::uint32_t unit);

  // Whether the instruction is known to make the call, or is on a line that mentions the callee.
  [[nodiscard]] bool includes(const Code& caller, std::uint32_t unit) const;

  [[nodiscard]] bool is_empty() const { return lines_.empty(); }
  [[nodiscard]] bool has_several_lines() const { return lines_.size() > 1; }

  // An instruction on the only line that makes the call, as far as the bytecode and all samples so far show.
  [[nodiscard]] std::optional<std::uint32_t> only_site() const;

  bool is_through_operand = false;  // The caller keeps the function on its value stack, and not under its name.

 private:
  struct Line {
    std::int32_t number = 0;
    std::optional<std::uint32_t> call;  // Nothing if the line only mentions the callee.
  };

  void add(std::int32_t number, std::optional<std::uint32_t> call);

  std::vector<Line> lines_;
};

// What the samples so far have shown about the frames of one code object, to 3.10.
struct CallHistory {
  // Of its last frame that was seen.
  Address frame = 0;
  Address caller_frame = 0;
  Address caller_code = 0;

  // Its frames have had several addresses, so some of them end on CPython's free list, and not as `co_zombieframe`.
  bool has_several_frames = false;

  int caller_changed = 0;  // For how many more sightings a change of its caller counts.
  int restlessness = 0;    // Rises when it moves between the copies of one sample, and falls otherwise.
  int patience = 8;        // How many further copies a sample with this innermost frame is worth.

  Address function_object = 0;  // A `PyFunctionObject` with this code. A `PyFrameObject` names none.
  std::uint8_t searches = 0;    // For that object. It wraps around.

  IntegerMap<CallSites> callees;  // By their `FunctionId`.
};

CallHistory& history_of(CachedCode& code);

// Valid until the next call with this caller.
CallSites& sites_of(CodeCache& codes, CachedCode& caller, CachedCode& callee);

// An instruction on the code's only line, if it has only one.
std::optional<std::uint32_t> only_line_of(const Code& code);

}  // namespace pystack::python
