#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "image/elf/segments.h"
#include "native/catalog.h"
#include "native/witness.h"
#include "target/native_view.h"

namespace pystack::native {

// A program or a library as one process has loaded it. Addresses are the process's.
class Module {
 public:
  // `first` maps the start of its file. Null if that is no image.
  static std::shared_ptr<Module> load(PageCache& memory, const Mapping& first, Catalog& catalog);

  Module(PageCache& memory, Mapping first, elf::Segments segments, Catalog& catalog);

  [[nodiscard]] const Mapping& first_mapping() const { return first_; }

  // Its headers, with its build id if it has one.
  [[nodiscard]] const Witness& witness() const { return witness_; }

  // Whether that mapping of its file lies where the loader has put its code. A program may map parts of it again.
  [[nodiscard]] bool has_code_at(const Mapping& mapping) const;

  // Its variables: the address and the size.
  [[nodiscard]] std::pair<Address, std::size_t> writable_data() const;

  // A symbol that it defines for the dynamic linker, or null.
  [[nodiscard]] Address find_exported(std::string_view name) const;

  // The same for each name, and failing that, a symbol of its file.
  [[nodiscard]] std::vector<Address> find_symbols(std::span<const std::string_view> names) const;

  std::optional<UnwindRow> row_at(Address address);

  // By its symbols, which this loads. Null if none holds the address.
  Address function_start(Address address);

  LocationId locate(Address address, Address function_start);

 private:
  [[nodiscard]] std::string path() const;
  [[nodiscard]] File open_file() const;
  Binary& binary();

  PageCache& memory_;
  Catalog& catalog_;
  Mapping first_;
  elf::Segments segments_;
  Witness witness_;
  Binary* binary_ = nullptr;
};

}  // namespace pystack::native
