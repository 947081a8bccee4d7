#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "target/page_cache.h"

// A PE image as the loader has mapped it. Offsets count from its base.
namespace pystack::pe {

struct Range {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;

  [[nodiscard]] bool holds(std::uint64_t other) const { return other - offset < size; }
};

struct Section {
  std::array<char, 8> name{};  // A longer one is cut.
  Range range;

  [[nodiscard]] bool is_named(std::string_view whole_name) const;
};

struct Headers {
  static constexpr std::uint16_t kX86_64 = 0x8664;

  Address base = 0;
  std::uint16_t machine = 0;
  bool is_64_bit = false;
  std::uint32_t image_size = 0;

  // The remaining members are set only for a 64-bit image.
  Range exports, functions, debug;
  Range identity;  // The header bytes from TimeDateStamp past AddressOfEntryPoint, which no loader changes.
  std::vector<Section> sections;

  // Empty if there is none.
  [[nodiscard]] Range section(std::string_view name) const;
};

// Nothing if there is no PE image.
std::optional<Headers> read_headers(PageCache& memory, Address base);

// Null if it has no such name, or only forwards it to another library.
Address find_export(PageCache& memory, const Headers& headers, std::string_view name);

void for_each_export(PageCache& memory, const Headers& headers,
                     const std::function<void(std::string_view name, std::uint32_t offset)>& visit);

}  // namespace pystack::pe
