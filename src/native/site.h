#pragma once

#include <optional>

#include "image/unwind_row.h"

namespace pystack::native {

class Module;

// What unwinding needs to know of one address in code.
struct Site {
  const Module* module = nullptr;  // Null for JIT code.
  Address function_start = 0;      // Null if it is not known.
  std::optional<UnwindRow> row;
  std::optional<Address> call;  // As `cpu::call_before`.
  Address jump = 0;             // Where it leads, if it is a stub.

  // Where there is no row, or it needs the frame pointer: how much of the stack the prologue takes. 0 if unknown.
  std::int64_t frame_size = 0;
};

class Sites {
 public:
  Sites() = default;
  Sites(const Sites&) = delete;
  Sites& operator=(const Sites&) = delete;
  virtual ~Sites() = default;

  // A return address belongs to the instruction before it. Null if there is no code.
  virtual const Site* find(Address address, bool is_return) = 0;

  // No code lies above it.
  [[nodiscard]] virtual Address last_address() const { return ~Address{0}; }
};

}  // namespace pystack::native
