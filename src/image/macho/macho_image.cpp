#include "image/macho/macho_image.h"

#include "image/macho/tables.h"

namespace pystack::macho {
namespace {

class MachoImage final : public Image {
 public:
  MachoImage(PageCache& memory, Headers headers, bool is_executable)
      : memory_(memory), headers_(std::move(headers)), is_executable_(is_executable) {}

  [[nodiscard]] Address find_exported(std::string_view symbol) const override {
    return macho::find_exported(memory_, headers_, symbol);
  }

  [[nodiscard]] std::pair<Address, std::size_t> writable_data() const override {
    return {headers_.data.start, headers_.data.size};
  }

  [[nodiscard]] Address find_in_file(std::string_view section, std::string_view symbol) const override {
    for (const Section& next : headers_.sections) {
      if (next.segment == "__DATA" && next.name == section) return next.range.start;
    }
    // libpython always exports `_PyRuntime`. Only an executable may not, so only its symbol table is worth searching.
    return is_executable_ ? Symbols(memory_, headers_).find(symbol) : 0;
  }

 private:
  PageCache& memory_;
  Headers headers_;
  bool is_executable_;
};

}  // namespace

Result<std::unique_ptr<Image>> open_image(PageCache& memory, const MappedFile& file) {
  TRY_SET(Headers headers, read_headers(memory, file.start));
  return std::make_unique<MachoImage>(memory, std::move(headers), file.is_executable);
}

}  // namespace pystack::macho
