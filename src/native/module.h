#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "image/unwind_row.h"
#include "native/catalog.h"
#include "native/fingerprint.h"
#include "target/native_view.h"

namespace pystack::native {

// A program or a library as one process has loaded it. Addresses are the process's.
class Module {
 public:
  // `first` is the mapping of the file's start. Returns null if that is not an executable image. The subfolder for the
  // system's executable format defines this.
  static std::shared_ptr<Module> load(PageCache& memory, const Mapping& first, Catalog& catalog);

  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  [[nodiscard]] const Mapping& first_mapping() const { return first_; }

  // The module's headers, including its build id if it has one.
  [[nodiscard]] const Fingerprint& fingerprint() const { return fingerprint_; }

  // Whether `mapping` is where the loader put this module's code. A program may map parts of the same file elsewhere
  // too.
  [[nodiscard]] virtual bool has_code_at(const Mapping& mapping) const = 0;

  // The address of a symbol that the module exports to the dynamic linker, or 0.
  [[nodiscard]] virtual Address find_exported(std::string_view name) const = 0;

  // Like `find_exported` for several names, but also searches the file's own symbol table if the format has one.
  [[nodiscard]] virtual std::vector<Address> find_symbols(std::span<const std::string_view> names) const {
    std::vector<Address> addresses;
    for (const std::string_view name : names) addresses.push_back(find_exported(name));
    return addresses;
  }

  virtual std::optional<UnwindRow> row_at(Address address) = 0;

  // As `UnwindTable::row_of_stop`.
  virtual std::optional<UnwindRow> row_of_stop(Address address) { return row_at(address); }

  // The start of the function that holds the address, or 0. This loads the symbol table.
  virtual Address function_start(Address address) = 0;

  virtual LocationId locate(Address address, Address function_start) = 0;

 protected:
  explicit Module(Mapping first) : first_(std::move(first)) {}

  Mapping first_;
  Fingerprint fingerprint_;
};

}  // namespace pystack::native
