#pragma once

#include <span>
#include <vector>

#include "image/elf/segments.h"
#include "native/elf/elf_binary.h"
#include "native/module.h"

namespace pystack::native {

class ElfModule final : public Module {
 public:
  ElfModule(PageCache& memory, Mapping first, elf::Segments segments, Catalog& catalog);

  [[nodiscard]] bool has_code_at(const Mapping& mapping) const override;
  [[nodiscard]] Address find_exported(std::string_view name) const override;
  std::optional<UnwindRow> row_at(Address address) override;
  Address function_start(Address address) override;
  LocationId locate(Address address, Address function_start) override;

  // The address and size of its last writable segment.
  [[nodiscard]] std::pair<Address, std::size_t> writable_data() const;

  // As `find_exported` for each name, and failing that, a symbol of its file.
  [[nodiscard]] std::vector<Address> find_symbols(std::span<const std::string_view> names) const override;

 private:
  [[nodiscard]] std::optional<UnwindRow> row_of_entry(Address address) const;
  [[nodiscard]] std::string path() const;
  [[nodiscard]] File open_file() const;
  [[nodiscard]] std::unique_ptr<ElfBinary> make_binary(File file) const;
  [[nodiscard]] std::unique_ptr<ElfBinary> with_loaded_symbols(std::unique_ptr<ElfBinary> binary) const;
  ElfBinary& binary();

  PageCache& memory_;
  Catalog& catalog_;
  elf::Segments segments_;
  ElfBinary* binary_ = nullptr;
};

}  // namespace pystack::native
