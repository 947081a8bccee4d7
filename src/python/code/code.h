#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "profile/stack_table.h"
#include "python/code/line_table.h"
#include "python/layout/layout.h"
#include "python/objects/objects.h"
#include "target/mirror.h"

namespace pystack::python {

// What is known about one `_Py_CODEUNIT` of a code object, and about the calls made from there.
struct Site {
  static constexpr FrameId kUnnamed = std::numeric_limits<FrameId>::max();

  // After so many calls of generators from one instruction, they cannot all have been tears.
  static constexpr std::uint8_t kCallsToTrust = 8;

  FrameId frame = kUnnamed;  // Interned when a frame is first seen here.
  Action action = Action::Other;
  std::uint8_t heap_calls = 0;      // How often a generator was seen called from here.
  std::uint8_t streak = 0;          // Grows with each call from here to `last_callee`.
  std::int8_t generator_slot = -1;  // If it resumes one through C: the slot of the value stack that holds it.
  std::uint16_t last_callee = 0;    // 16 bits of the address of the callee's `PyCodeObject`.
  std::int8_t callback_credit = 0;  // Rises when C code called from here is seen running Python, and falls otherwise.
};

// The bytes that tell a `PyCodeObject` from any other that later takes its address: `co_version` where the layout has
// it. Otherwise, its fields from `co_firstlineno` to the line table, and the contents of its name, `co_filename`, line
// table and `co_code`.
class Fingerprint {
 public:
  Read<void> add(PageCache& memory, Address address, std::size_t size);

  // Whether it has more than the part that lies in the code object itself.
  [[nodiscard]] bool has_contents() const { return parts_.size() > 1; }

  template <class Memory>
  bool matches(Memory& memory, bool with_contents = true) const {
    const std::byte* expected = bytes_.data();
    for (const auto& [address, size] : parts_) {
      const std::byte* found = memory.view(address, size);
      if (found == nullptr || std::memcmp(found, std::exchange(expected, expected + size), size) != 0) return false;
      if (!with_contents) break;
    }
    return true;
  }

  // Whether `matches` would find all its bytes in the copy.
  [[nodiscard]] bool is_in(const Mirror& mirror) const {
    return std::all_of(parts_.begin(), parts_.end(),
                       [&](const auto& part) { return mirror.peek(part.first, part.second) != nullptr; });
  }

 private:
  std::vector<std::pair<Address, std::size_t>> parts_;
  std::vector<std::byte> bytes_;
};

// An instruction that loads something which may be called: a name, or the code of a comprehension.
struct Mention {
  Address object = 0;  // An interned string, or a constant.
  std::uint32_t unit = 0;
};

// Our copy of a `PyCodeObject`.
struct Code {
  static constexpr std::size_t kMaxUnits = 16 << 20;

  Address address = 0;
  Fingerprint fingerprint;
  Function function;
  std::uint32_t frame_size = 0;       // Of its `_PyInterpreterFrame`, in bytes.
  std::uint32_t stack_size = 0;       // `co_stacksize`, in bytes.
  std::uint32_t first_traceable = 0;  // `_co_firsttraceable`: a frame before this unit is still being set up.
  bool resumes_in_one_place = false;  // Only one of its instructions can resume a generator.
  bool is_coroutine = false;          // Or an asynchronous generator.
  bool is_resumable = false;          // A generator or a coroutine.
  LineTable lines;
  std::vector<Site> sites;  // One for each unit, one for a frame that has not begun, and one for `unknown_unit`.
  Address name_object = 0;  // `co_name`, which is interned.

  [[nodiscard]] std::uint32_t unit_count() const { return static_cast<std::uint32_t>(sites.size() - 2); }

  // Stands for the instruction of a frame that had moved on before it could be read.
  [[nodiscard]] std::uint32_t unknown_unit() const { return unit_count() + 1; }

  [[nodiscard]] Position position_of(std::uint32_t unit) const {
    return unit == unit_count() ? Position{function.first_line, function.first_line} : lines.at(unit);
  }
};

// pymalloc leaves a freed object as it was, except that the link of its free list, a null or a pointer, overwrites
// `ob_refcnt`. Immortal objects keep flags in the top 16 bits of that word, so a pointer is recognized by the 16 bits
// below them.
template <class Memory>
bool looks_freed(Memory& memory, const Layout& layout, Address object) {
  const std::uint64_t references = get(memory, object, layout.object.references).value_or(0);
  return layout.object.references && (references == 0 || (references >> 32 & 0xFFFF) != 0);
}

// `co_code_adaptive` at the end of the code object or, before 3.11, the bytes object `co_code`.
Read<std::vector<std::byte>> read_bytecode(const Objects& objects, Address code);

// Fails if there is no code object at that address, or if it is freed before it is read whole.
Read<Code> read_code(const Objects& objects, Address address);

// Tables that are unreadable or over the limit only leave the code without mentions.
std::vector<Mention> read_mentions(const Objects& objects, const Code& code);

}  // namespace pystack::python
