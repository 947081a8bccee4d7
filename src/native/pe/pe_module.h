#pragma once

#include "image/pe/function_table.h"
#include "image/pe/headers.h"
#include "native/module.h"

namespace pystack::native {

class PeModule final : public Module {
 public:
  PeModule(PageCache& memory, Mapping first, pe::Headers headers, Catalog& catalog);

  [[nodiscard]] const pe::Headers& headers() const { return headers_; }
  [[nodiscard]] bool is_ntdll() const;

  [[nodiscard]] bool has_code_at(const Mapping& mapping) const override;
  [[nodiscard]] Address find_exported(std::string_view name) const override;
  std::optional<UnwindRow> row_at(Address address) override;
  std::optional<UnwindRow> row_of_stop(Address address) override;
  Address function_start(Address address) override;
  LocationId locate(Address address, Address function_start) override;

 private:
  const pe::FunctionTable& table();
  Binary& binary();
  [[nodiscard]] std::optional<UnwindRow> marked(std::optional<UnwindRow> row) const;

  PageCache& memory_;
  Catalog& catalog_;
  pe::Headers headers_;
  std::vector<Address> thread_starts_;
  std::optional<pe::FunctionTable> table_;
  Binary* binary_ = nullptr;
};

}  // namespace pystack::native
