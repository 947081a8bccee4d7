#include "native/catalog.h"

#include <fmt/format.h>

namespace pystack::native {

std::shared_ptr<Binary>& Catalog::binary(const std::string& identity) {
  Slot& slot = binaries_[identity];
  slot.last_process = finished_processes_;
  return slot.binary;
}

void Catalog::finish_process() {
  // The DWARF of one CPython takes some 50 MB, and each container on a host may have its own.
  constexpr std::size_t kProcessesRemembered = 8;
  locations_.clear();
  native_ids_.clear();
  jit_ids_.clear();
  ++finished_processes_;
  std::erase_if(binaries_, [&](const auto& entry) {
    return finished_processes_ - entry.second.last_process > kProcessesRemembered;
  });
}

LocationId Catalog::add(Binary& binary, Address address, Address function_start) {
  const auto [entry, is_new] = native_ids_.try_emplace({&binary, address}, next_id());
  if (is_new) locations_.push_back({&binary, address, function_start, {}});
  return entry->second;
}

LocationId Catalog::add_jit(const std::string& name) {
  const auto [entry, is_new] = jit_ids_.try_emplace(name, next_id());
  if (is_new) locations_.push_back({nullptr, 0, 0, name});
  return entry->second;
}

LocationId Catalog::add_unnamed_jit(Address function_start) {
  locations_.push_back({nullptr, 0, function_start, {}});
  return next_id() - 1;
}

std::vector<NamedFrame> Catalog::frames_at(LocationId id) {
  const Location& location = locations_[id];
  if (location.binary != nullptr) return location.binary->frames_at(location.address, location.function_start, fetch_);
  std::string name = location.jit_name;
  if (name.empty())
    name = location.function_start != 0 ? fmt::format("[jit]+{:#x}", location.function_start) : "unnamed";
  return {{{FrameKind::Jit, std::move(name), {}, kNoLine, "[jit]"}, kNoLine}};
}

}  // namespace pystack::native
