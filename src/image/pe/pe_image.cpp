#include "image/pe/pe_image.h"

#include <algorithm>

#include "base/source_path.h"
#include "image/pe/headers.h"

namespace pystack::pe {
namespace {

class PeImage final : public Image {
 public:
  PeImage(PageCache& memory, Headers headers) : memory_(memory), headers_(std::move(headers)) {}

  [[nodiscard]] Address find_exported(std::string_view symbol) const override {
    return find_export(memory_, headers_, symbol);
  }

  [[nodiscard]] std::pair<Address, std::size_t> writable_data() const override {
    const Range data = headers_.section(".data");
    return {headers_.base + data.offset, data.size};
  }

  // Symbols that are not exported are in a separate PDB file, so only the section is looked for.
  [[nodiscard]] Address find_in_file(std::string_view section, std::string_view /*symbol*/) const override {
    const Range found = headers_.section(section);
    return found.size == 0 ? 0 : headers_.base + found.offset;
  }

 private:
  PageCache& memory_;
  Headers headers_;
};

bool has_python_library(const Target& target) {
  const std::vector<MappedFile> files = target.mapped_files().value_or(std::vector<MappedFile>());
  return std::any_of(files.begin(), files.end(), [](const MappedFile& file) {
    return base_name(file.path).starts_with("python") && file.path.ends_with(".dll");
  });
}

}  // namespace

Result<std::unique_ptr<Image>> open_image(PageCache& memory, const MappedFile& file) {
  std::optional<Headers> headers = read_headers(memory, file.start);
  if (headers && headers->is_64_bit && headers->machine == Headers::kX86_64)
    return std::make_unique<PeImage>(memory, std::move(*headers));
  // A 32-bit program is often a mere launcher, as py.exe is, and then nothing is lost.
  if (!headers || !file.is_executable || !has_python_library(memory.target())) return fail(ErrorKind::File, "no image");
  return fail(ErrorKind::Unsupported, headers->is_64_bit ? "a program for another CPU" : "a 32-bit program");
}

}  // namespace pystack::pe
