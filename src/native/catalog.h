#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "native/binary.h"

namespace pystack::native {

using LocationId = std::uint32_t;

// The places in machine code that samples have met, in any process. They are named afterwards, when the processes
// may be gone.
class Catalog {
 public:
  explicit Catalog(FetchDebugFile fetch = {}) : fetch_(std::move(fetch)) {}

  // Where processes share the binary that `identity` stands for. Null until the first of them sets it.
  std::unique_ptr<Binary>& binary(const std::string& identity) { return binaries_[identity]; }

  // Addresses are the binary's own.
  LocationId add(Binary& binary, Address address, Address function_start);

  LocationId add_jit(const std::string& name);

  // JIT code that nobody has announced yet. `function_start` may be null.
  LocationId add_unnamed_jit(Address function_start);
  void name_jit(LocationId id, const std::string& name) { locations_[id].jit_name = name; }

  // Empty for other code, and for JIT code without a name.
  [[nodiscard]] const std::string& jit_name(LocationId id) const { return locations_[id].jit_name; }

  // The function at that place, then those inlined there.
  std::vector<NamedFrame> frames_at(LocationId id);

 private:
  struct Location {
    Binary* binary;
    Address address;
    Address function_start;
    std::string jit_name;
  };

  [[nodiscard]] LocationId next_id() const { return static_cast<LocationId>(locations_.size()); }

  FetchDebugFile fetch_;
  std::map<std::string, std::unique_ptr<Binary>> binaries_;
  std::vector<Location> locations_;
  std::map<std::pair<const Binary*, Address>, LocationId> native_ids_;
  std::map<std::string, LocationId> jit_ids_;
};

}  // namespace pystack::native
