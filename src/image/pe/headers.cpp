#include "image/pe/headers.h"

#include <algorithm>
#include <string>

#include "image/symbol_table.h"

namespace pystack::pe {
namespace {

constexpr std::uint16_t kMaxSections = 96;      // The loader's own limit.
constexpr std::uint32_t kMaxExports = 1 << 16;  // Ordinals have 16 bits.

template <class T>
T read(PageCache& memory, Address address) {
  return get(memory, address, Field<T>{0}).value_or(T{});
}

class Exports {
 public:
  Exports(PageCache& memory, const Headers& headers) : memory_(memory), headers_(headers) {
    if (headers.exports.size != 0) table_ = read<Table>(memory, headers.base + headers.exports.offset);
  }

  [[nodiscard]] std::uint32_t count() const { return std::min(table_.name_count, kMaxExports); }

  // Names are sorted.
  [[nodiscard]] std::string name(std::uint32_t index) const {
    std::string text;
    for (Address at = headers_.base + entry<std::uint32_t>(table_.names, index); text.size() < kMaxSymbolSize; ++at) {
      const char letter = read<char>(memory_, at);
      if (letter == '\0') break;
      text += letter;
    }
    return text;
  }

  // Returns 0 for a forwarded export, whose offset points into the export directory.
  [[nodiscard]] std::uint32_t offset(std::uint32_t index) const {
    const auto ordinal = entry<std::uint16_t>(table_.ordinals, index);
    const auto found = ordinal < table_.address_count ? entry<std::uint32_t>(table_.addresses, ordinal) : 0;
    return headers_.exports.holds(found) || found >= headers_.image_size ? 0 : found;
  }

 private:
  struct Table {
    std::array<std::uint32_t, 5> unused;
    std::uint32_t address_count, name_count, addresses, names, ordinals;
  };

  template <class T>
  [[nodiscard]] T entry(std::uint32_t array, std::uint32_t index) const {
    return read<T>(memory_, headers_.base + array + index * sizeof(T));
  }

  PageCache& memory_;
  const Headers& headers_;
  Table table_{};
};

}  // namespace

bool Section::is_named(std::string_view whole_name) const {
  const std::string_view own(name.data(), name.size());
  return own.substr(0, own.find('\0')) == whole_name.substr(0, name.size());
}

Range Headers::section(std::string_view name) const {
  const auto found =
      std::find_if(sections.begin(), sections.end(), [&](const Section& next) { return next.is_named(name); });
  return found == sections.end() ? Range() : found->range;
}

std::optional<Headers> read_headers(PageCache& memory, Address base) {
  constexpr std::uint16_t kDosMagic = 0x5A4D;   // "MZ"
  constexpr std::uint32_t kSignature = 0x4550;  // "PE"
  constexpr std::uint16_t kMagic64 = 0x20B;
  constexpr std::size_t kSectionSize = 40;
  if (read<std::uint16_t>(memory, base) != kDosMagic) return std::nullopt;
  const auto start = read<std::uint32_t>(memory, base + 0x3C);
  const Address file = base + start;
  if (read<std::uint32_t>(memory, file) != kSignature) return std::nullopt;

  const Address optional = file + 24;
  Headers headers;
  headers.base = base;
  headers.machine = read<std::uint16_t>(memory, file + 4);
  headers.is_64_bit = read<std::uint16_t>(memory, optional) == kMagic64;
  headers.image_size = read<std::uint32_t>(memory, optional + 56);
  if (!headers.is_64_bit) return headers;

  const auto directory_count = read<std::uint32_t>(memory, optional + 108);
  const auto directory = [&](std::uint32_t index) {
    return index < directory_count ? read<Range>(memory, optional + 112 + index * sizeof(Range)) : Range();
  };
  headers.exports = directory(0);
  headers.functions = directory(3);
  headers.debug = directory(6);
  headers.identity = {start + 8, 40};

  const Address table = optional + read<std::uint16_t>(memory, file + 20);
  const std::uint16_t count = std::min(read<std::uint16_t>(memory, file + 6), kMaxSections);
  for (Address row = table; row < table + count * kSectionSize; row += kSectionSize) {
    headers.sections.push_back({read<std::array<char, 8>>(memory, row),
                                {read<std::uint32_t>(memory, row + 12), read<std::uint32_t>(memory, row + 8)}});
  }
  return headers;
}

Address find_export(PageCache& memory, const Headers& headers, std::string_view name) {
  const Exports exports(memory, headers);
  for (std::uint32_t low = 0, high = exports.count(); low < high;) {
    const std::uint32_t middle = low + (high - low) / 2;
    const int order = exports.name(middle).compare(name);
    if (order == 0) return exports.offset(middle) == 0 ? 0 : headers.base + exports.offset(middle);
    order < 0 ? low = middle + 1 : high = middle;
  }
  return 0;
}

void for_each_export(PageCache& memory, const Headers& headers,
                     const std::function<void(std::string_view name, std::uint32_t offset)>& visit) {
  const Exports exports(memory, headers);
  for (std::uint32_t index = 0; index < exports.count(); ++index) {
    if (const std::uint32_t offset = exports.offset(index)) visit(exports.name(index), offset);
  }
}

}  // namespace pystack::pe
