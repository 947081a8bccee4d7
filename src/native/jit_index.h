#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "image/unwind_row.h"
#include "native/fingerprint.h"

namespace pystack::native {

// What a JIT has published about one function.
struct JitFunction {
  Address start = 0;
  Address end = 0;
  std::string name;                          // May be empty.
  std::shared_ptr<const UnwindTable> table;  // May be null.
  Fingerprint fingerprint;                   // Of its record in the target's memory, which may be freed and reused.
};

using JitPointer = std::shared_ptr<const JitFunction>;

// Functions by their ranges.
class JitIndex {
 public:
  static constexpr std::size_t kMaxFunctions = 1 << 20;

  // Removes any functions that the new one overlaps, since their code must have been freed.
  void add(JitPointer function) {
    if (function->start >= function->end) return;
    remove(function->start, function->end);
    if (functions_.size() < kMaxFunctions) functions_[function->end] = std::move(function);
  }

  void remove(Address start, Address end) {
    auto next = functions_.upper_bound(start);
    while (next != functions_.end() && next->second->start < end) next = functions_.erase(next);
  }

  void clear() { functions_.clear(); }

  [[nodiscard]] JitPointer find(Address address) const {
    const auto next = functions_.upper_bound(address);
    return next != functions_.end() && next->second->start <= address ? next->second : nullptr;
  }

 private:
  std::map<Address, JitPointer> functions_;  // By their ends.
};

}  // namespace pystack::native
