#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/integer_map.h"
#include "python/code/code_cache.h"

namespace pystack::python {

// Whether a frame has lately had more than one caller.
class CallerHistory {
 public:
  // Stands for the unknown caller of a generator that passes on a `throw`.
  static constexpr Address kThrower = 1;

  void note(Address code) {
    constexpr int kSightingsInDoubt = 255;
    in_doubt_ = code_ != 0 && code_ != code ? kSightingsInDoubt : std::max(in_doubt_ - 1, 0);
    sightings_ = code_ == code ? std::min(sightings_ + 1, kSightingsInDoubt) : 1;
    code_ = code;
  }

  [[nodiscard]] bool varies() const { return in_doubt_ > 0; }

  // The code of the only caller, or null if there have been none or several.
  [[nodiscard]] Address only() const { return varies() ? 0 : code_; }

  // The same, but only after several sightings.
  [[nodiscard]] Address usual() const { return sightings_ >= 3 ? only() : 0; }

 private:
  Address code_ = 0;
  int sightings_ = 0;
  int in_doubt_ = 0;  // For how many more sightings the last change counts.
};

// Where one code object calls one function.
class CallSites {
 public:
  // Begins with the lines on which `caller` mentions `callee`.
  CallSites(const Code& caller, std::span<const Mention> mentions, const Code& callee);

  // Notes that an instruction was seen to make the call.
  void add(const Code& caller, std::uint32_t unit);

  // Whether the instruction is known to make the call, or is on a line that mentions the callee.
  [[nodiscard]] bool includes(const Code& caller, std::uint32_t unit) const;

  // Whether the caller mentions the callee, or has been proven to call it.
  [[nodiscard]] bool is_known() const { return is_mentioned_ || lines_seen_ > 0; }
  [[nodiscard]] bool is_known_at(const Code& caller, std::uint32_t unit) const {
    return is_known() && includes(caller, unit);
  }
  [[nodiscard]] bool is_mentioned() const { return is_mentioned_; }

  [[nodiscard]] bool has_several_lines() const { return lines_seen_ > 1; }

  // An instruction on the only line that makes the call, as far as the bytecode and all samples so far show.
  [[nodiscard]] std::optional<std::uint32_t> only_site() const;

  bool is_through_operand = false;  // The caller keeps the function on its value stack, and not under its name.

  CallerHistory context;  // Of the caller, while it made this call.

 private:
  struct Line {
    std::int32_t number = 0;
    std::optional<std::uint32_t> call;  // Nothing if the line only mentions the callee.
    int sightings = 0;
  };

  Line* add(std::int32_t number, std::optional<std::uint32_t> call);

  std::vector<Line> lines_;
  bool is_mentioned_ = false;
  int lines_seen_ = 0;
};

// What the samples so far have shown about the frames of one code object.
struct CallHistory {
  static constexpr int kFirstPatience = 8;

  CallerHistory callers;
  IntegerMap<CallSites> callees;                 // By their `FunctionId`.
  std::optional<std::vector<Mention>> mentions;  // Read when the first callee is seen.
  std::uint8_t searches = 0;                     // Rations the reads that serve only to learn more. It wraps around.

  // From 3.11, where only the calls to and from generators are noted.
  CallerHistory resumers;        // The instructions, in place of the code, of the callers that are no generators.
  std::optional<Address> entry;  // If C code last called it: the entry frame between it and its caller.
  bool resumes_others = false;

  // The rest is for 3.10 and before. These two are of its last frame that was seen.
  Address frame = 0;
  Address caller_frame = 0;

  // Its frames have had several addresses, so some of them end on CPython's free list, and not as `co_zombieframe`.
  bool has_several_frames = false;

  int restlessness = 6;           // Rises when it moves between the copies of one sample, and falls otherwise.
  int patience = kFirstPatience;  // How many further copies a sample with this innermost frame is worth.

  Address function_object = 0;  // A `PyFunctionObject` with this code. A `PyFrameObject` names none.

  // The instruction from which it was last seen to call Python code, and how often in a row that was on this line.
  std::uint32_t calling_unit = 0;
  int calls_from_line = 0;
  bool calls_from_several_lines = false;
};

CallHistory& history_of(CachedCode& code);

// Valid until the next call with this caller.
CallSites& sites_of(CodeCache& codes, CachedCode& caller, CachedCode& callee);

// Notes that a frame had a callee at this instruction.
void note_calling(CachedCode& code, std::uint32_t unit);

// The instruction from which the code calls Python code, if many sightings have shown no other line that does.
std::optional<std::uint32_t> only_calling_site(CachedCode& code);

// An instruction on the code's only line, if it has only one.
std::optional<std::uint32_t> only_line_of(const Code& code);

}  // namespace pystack::python
