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
  // `first` maps the start of its file. Null if that is no image. The folder of the system's format defines this.
  static std::shared_ptr<Module> load(PageCache& memory, const Mapping& first, Catalog& catalog);

  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  [[nodiscard]] const Mapping& first_mapping() const { return first_; }

  // Its headers, with its build id if it has one.
  [[nodiscard]] const Fingerprint& fingerprint() const { return fingerprint_; }

  // Whether that mapping of its file lies where the loader has put its code. A program may map parts of it again.
  [[nodiscard]] virtual bool has_code_at(const Mapping& mapping) const = 0;

  // A symbol that it defines for the dynamic linker, or null.
  [[nodiscard]] virtual Address find_exported(std::string_view name) const = 0;

  // The same for several, by its file's own symbols too where the format has such.
  [[nodiscard]] virtual std::vector<Address> find_symbols(std::span<const std::string_view> names) const {
    std::vector<Address> addresses;
    for (const std::string_view name : names) addresses.push_back(find_exported(name));
    return addresses;
  }

  virtual std::optional<UnwindRow> row_at(Address address) = 0;

  // As `UnwindTable::row_of_stop`.
  virtual std::optional<UnwindRow> row_of_stop(Address address) { return row_at(address); }

  // By its symbols, which this loads. Null if none holds the address.
  virtual Address function_start(Address address) = 0;

  virtual LocationId locate(Address address, Address function_start) = 0;

 protected:
  explicit Module(Mapping first) : first_(std::move(first)) {}

  Mapping first_;
  Fingerprint fingerprint_;
};

}  // namespace pystack::native
