#include "output/flame_colors.h"

#include <fmt/format.h>

#include <array>

namespace pystack {
namespace {

constexpr std::uint32_t kShades = 32;

struct Family {
  std::string_view name;
  std::uint32_t first_color;
  std::uint32_t last_color;
};

// By Origin. All are light enough for dark text.
constexpr std::array kFamilies{
    Family{"Your code", 0xF79A62, 0xFDD581},
    Family{"Installed packages", 0x7CC9A2, 0xC3E6A4},
    Family{"Standard library", 0x8DB8EC, 0xB9DDF5},
    Family{"Markers", 0xC4B0EC, 0xD9CBF5},
    Family{"Processes and threads", 0xC8CDD4, 0xDFE2E7},
};

const Family& family_of(Origin origin) { return kFamilies.at(static_cast<std::size_t>(origin)); }

std::string shade_of(Origin origin, std::uint32_t shade) {
  const Family& family = family_of(origin);
  const auto channel = [&](int shift) {
    const std::uint32_t first = (family.first_color >> shift) & 0xFF;
    const std::uint32_t last = (family.last_color >> shift) & 0xFF;
    return (first * (kShades - shade) + last * shade) / kShades;
  };
  return fmt::format("#{:02x}{:02x}{:02x}", channel(16), channel(8), channel(0));
}

// FNV-1a. Unlike std::hash, it is the same in every build.
std::uint32_t stable_hash(std::string_view text) {
  std::uint32_t hash = 2166136261;
  for (const char byte : text) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 16777619;
  return hash;
}

// Whether the path has a folder such as `lib/python3.12`, `lib64/python3.13t` or `lib/python311.zip`.
bool in_python_library(std::string_view file) {
  const auto under = [&](std::string_view folder) {
    const std::size_t found = file.rfind(folder);
    if (found == std::string_view::npos) return false;
    const std::string_view rest = file.substr(found + folder.size());
    const std::size_t version_size = rest.find_first_not_of("0123456789.");
    if (version_size == 0 || version_size == std::string_view::npos) return false;
    const std::string_view tail = rest.substr(version_size);
    return tail.starts_with('/') || tail.starts_with("t/") || tail.starts_with("zip/");
  };
  return under("/lib/python3") || under("/lib64/python3");
}

}  // namespace

Origin origin_of(const Function& function) {
  if (function.kind == FrameKind::Marker) return Origin::Marker;
  if (function.kind == FrameKind::Group) return Origin::Group;
  const auto has = [&](std::string_view folder) { return function.file.find(folder) != std::string::npos; };
  if (has("/site-packages/") || has("/dist-packages/")) return Origin::Package;
  if (function.file.starts_with("<frozen ") || in_python_library(function.file)) return Origin::StandardLibrary;
  return Origin::User;
}

std::string_view origin_name(Origin origin) { return family_of(origin).name; }

std::string origin_color(Origin origin) { return shade_of(origin, kShades / 2); }

std::string function_color(const Function& function) {
  return shade_of(origin_of(function), stable_hash(function.name) % (kShades + 1));
}

}  // namespace pystack
