#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "native/binary.h"

namespace pystack::native {

using LocationId = std::uint32_t;

// Interns the machine code locations that samples have hit, in any process. They are symbolized later, when the
// processes may be gone.
class Catalog {
 public:
  explicit Catalog(FetchDebugFile fetch = {}) : fetch_(std::move(fetch)) {}

  // The slot through which processes share the binary with this `identity`. It is null until the first of them fills
  // it.
  std::shared_ptr<Binary>& binary(const std::string& identity);

  // For a caller that reads processes one after another, once it has named the locations of one and holds no `Module`.
  // Forgets those locations, and frees the binaries that none of the last few processes has used.
  void finish_process();

  // Both addresses are link-time addresses of the binary.
  LocationId add(Binary& binary, Address address, Address function_start);

  LocationId add_jit(const std::string& name);

  // JIT code for which no name has been published yet. `function_start` is 0 if unknown.
  LocationId add_unnamed_jit(Address function_start);
  void name_jit(LocationId id, const std::string& name) { locations_[id].jit_name = name; }

  // Empty for other code, and for JIT code without a name.
  [[nodiscard]] const std::string& jit_name(LocationId id) const { return locations_[id].jit_name; }

  // The function at that location, followed by those inlined there, outermost first.
  std::vector<NamedFrame> frames_at(LocationId id);

 private:
  struct Location {
    Binary* binary;
    Address address;
    Address function_start;
    std::string jit_name;
  };

  struct Slot {
    std::shared_ptr<Binary> binary;
    std::size_t last_process = 0;
  };

  [[nodiscard]] LocationId next_id() const { return static_cast<LocationId>(locations_.size()); }

  FetchDebugFile fetch_;
  std::map<std::string, Slot> binaries_;
  std::size_t finished_processes_ = 0;
  std::vector<Location> locations_;
  std::map<std::pair<const Binary*, Address>, LocationId> native_ids_;
  std::map<std::string, LocationId> jit_ids_;
};

}  // namespace pystack::native
