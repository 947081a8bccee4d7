#pragma once

#include <memory>
#include <vector>

#include "native/jit_sources.h"
#include "native/module.h"
#include "native/unwinder.h"

namespace pystack::native {

// The machine code of one process: which module or JIT each address belongs to, and how to unwind there.
class CodeMap final : public AddressResolver {
 public:
  static constexpr std::size_t kMaxEntries = 1 << 20;

  CodeMap(Target& target, NativeView& view, Catalog& catalog);
  ~CodeMap() override;

  // Frees the `AddressInfo` entries that were dropped in the last round, and periodically refreshes the map.
  void begin_round();

  const AddressInfo* find(Address address, bool is_return) override;
  [[nodiscard]] Address last_address() const override;

  // Rereads the mappings, and keeps what has not changed. Returns false, and does nothing, if that is over its budget.
  bool refresh();

  // Changes whenever code is mapped or unmapped. A stack that was copied under an older version may be unwound wrongly.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  // Checks that the code of these frames has not been replaced since we cached it. Drops the stale entries if it has.
  bool verify(std::span<const NativeFrame> frames);

  // Interns the address in the catalog. `info` must have come from this map's `find`.
  LocationId locate(const AddressInfo& info);

  [[nodiscard]] const Catalog& catalog() const { return catalog_; }
  [[nodiscard]] const std::vector<std::shared_ptr<Module>>& modules() const { return modules_; }

 private:
  struct Region {
    Address start;
    Address end;
    Module* module;  // Null for JIT code.

    bool operator==(const Region&) const = default;
  };

  struct Entry : AddressInfo {
    std::uint64_t key = 0;
    Address address = 0;  // For a return address, one byte earlier, so that it lies in the call.
    Module* owner = nullptr;
    std::optional<LocationId> location;

    // The rest is used only for JIT code.
    JitInfo jit_info;
    std::uint64_t jit_version = 0;  // `JitSources::version` when `jit_info` was last checked, or 0.
    Fingerprint code;
  };

  struct Unnamed {
    LocationId location;
    Fingerprint code;
  };

  static Entry& entry_of(const AddressInfo& info);

  [[nodiscard]] const Region* region_of(Address address) const;
  void drop_replaced(std::vector<std::shared_ptr<Module>>& modules, std::vector<Region>& regions) const;
  void read_mappings();
  Module* module_for(std::span<const Mapping> mappings, std::size_t index, std::vector<std::shared_ptr<Module>>& kept);
  std::unique_ptr<Entry> make_entry(const Region& region, Address address, bool is_return);
  void decode_prologue(Entry& entry, Address address);
  template <class Predicate>
  void drop_entries(Predicate is_dropped);
  void drop(const Entry& entry);
  void drop(const Module& module);
  bool verify_modules(std::span<const NativeFrame> frames);
  bool verify_jit_code(std::span<const NativeFrame> frames);
  void drop_changed_jit_code();
  void name_late(bool check_code);

  NativeView& view_;
  Catalog& catalog_;
  PageCache memory_;
  std::unique_ptr<JitSources> jit_;
  Budget budget_ = kRescanBudget;
  std::uint64_t version_ = 0;

  std::vector<std::shared_ptr<Module>> modules_;
  std::vector<Region> regions_;  // Sorted.
  IntegerMap<std::unique_ptr<Entry>> entries_;
  std::vector<std::shared_ptr<const void>> dropped_;

  IntegerMap<Unnamed> unnamed_;  // Sampled JIT code without a name, by address. A perf map may name it later.
  std::uint64_t named_version_ = 0;

  FingerprintCheck check_;
  std::vector<const Module*> checked_modules_;
  std::vector<Entry*> checked_entries_;
};

}  // namespace pystack::native
