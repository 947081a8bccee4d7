#pragma once

#include <optional>

#include "image/unwind_row.h"

namespace pystack::native {

class Module;

// What unwinding needs to know of one address in code.
struct AddressInfo {
  const Module* module = nullptr;  // Null for JIT code.
  Address function_start = 0;      // 0 if unknown.
  std::optional<UnwindRow> row;
  std::optional<Address> call;  // As `cpu::call_before`.
  Address jump = 0;             // If the code is a stub, such as a PLT entry: its destination.

  // The stack space that the prologue allocates, or 0 if unknown. Set only if there is no row, or the row needs the
  // frame pointer.
  std::int64_t frame_size = 0;
};

class AddressResolver {
 public:
  AddressResolver() = default;
  AddressResolver(const AddressResolver&) = delete;
  AddressResolver& operator=(const AddressResolver&) = delete;
  virtual ~AddressResolver() = default;

  // Returns null if there is no code at the address. With `is_return`, the result describes the call before it.
  virtual const AddressInfo* find(Address address, bool is_return) = 0;

  // The highest address that may hold code.
  [[nodiscard]] virtual Address last_address() const { return ~Address{0}; }
};

}  // namespace pystack::native
