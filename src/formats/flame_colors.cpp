#include "formats/flame_colors.h"

#include <fmt/format.h>

#include <array>

#include "base/source_path.h"

namespace pystack {
namespace {

constexpr std::uint32_t kShades = 32;

struct Family {
  std::string_view name;
  std::uint32_t first_color;
  std::uint32_t last_color;
};

// Indexed by Origin. Every colour is light enough for dark text.
constexpr std::array kFamilies{
    Family{"Your code", 0xF79A62, 0xFDD581},
    Family{"Installed packages", 0x7CC9A2, 0xC3E6A4},
    Family{"Standard library", 0x8DB8EC, 0xB9DDF5},
    Family{"Native code", 0xF0A3B8, 0xF9D0D6},
    Family{"JIT code", 0x5FD0D4, 0xA8ECE6},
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

}  // namespace

Origin origin_of(const Function& function) {
  if (function.kind == FrameKind::Marker) return Origin::Marker;
  if (function.kind == FrameKind::Group) return Origin::Group;
  if (function.kind == FrameKind::Native) return Origin::Native;
  if (function.kind == FrameKind::Jit) return Origin::Jit;
  if (is_in_standard_library(function.file)) return Origin::StandardLibrary;
  return is_in_library(function.file) ? Origin::Package : Origin::User;
}

std::string_view short_path(std::string_view file) {
  if (const std::string_view imported = import_path(file); imported.size() < file.size()) return imported;
  const std::string_view name = base_name(file);
  if (name != "__init__.py" || name.size() == file.size()) return name;
  const std::string_view folder = base_name(file.substr(0, file.size() - name.size() - 1));
  return file.substr(file.size() - name.size() - 1 - folder.size());
}

std::string_view origin_name(Origin origin) { return family_of(origin).name; }

std::string origin_color(Origin origin) { return shade_of(origin, kShades / 2); }

std::string function_color(const Function& function) {
  return shade_of(origin_of(function), stable_hash(function.name) % (kShades + 1));
}

}  // namespace pystack
