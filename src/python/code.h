#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "profile/stack_table.h"
#include "python/layout/layout.h"
#include "python/line_table.h"
#include "python/objects/objects.h"

namespace pystack::python {

// What we know of one unit of bytecode.
struct Site {
  static constexpr FrameId kUnnamed = std::numeric_limits<FrameId>::max();

  FrameId frame = kUnnamed;  // Interned when a frame is first seen here.
  Action action = Action::Other;
  bool ran_generator = false;       // A generator has been seen running on top of a frame that stood here.
  std::int8_t callback_credit = 0;  // Rises when C code called from here is seen running Python, and falls otherwise.
};

// Our copy of a code object.
struct Code {
  static constexpr std::int64_t kMaxUnits = 16 << 20;

  Address address = 0;
  std::uint32_t version = 0;  // No two code objects of one interpreter have the same.
  Function function;
  std::uint32_t frame_size = 0;       // In bytes.
  std::uint32_t first_traceable = 0;  // A frame before this unit is still being set up.
  bool resumes_in_one_place = false;  // Only one instruction can link a generator in.
  LineTable lines;
  std::vector<Site> sites;
};

// Fails if there is no code object at that address, or if it is freed before it is read whole.
Read<Code> read_code(const Objects& objects, Address address);

}  // namespace pystack::python
