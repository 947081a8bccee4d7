#pragma once

#include <array>
#include <cstdio>
#include <functional>
#include <optional>
#include <string>

#include "image/pe/headers.h"

// The file in which MSVC's linker keeps the symbols of an image.
namespace pystack::pe {

// What an image says of its PDB.
struct PdbLink {
  std::array<std::byte, 16> guid{};
  std::string name;  // Without the folder, which is on the machine that built it.
};

std::optional<PdbLink> read_pdb_link(PageCache& memory, const Headers& headers);

// Visits each function with its offset in the image. Visits nothing if the PDB is from another build. Public symbols
// have a size of 0 and a mangled name.
using VisitFunction = std::function<void(std::string_view name, std::uint32_t offset, std::uint32_t size)>;
void for_each_function(std::FILE* pdb, const PdbLink& link, const std::vector<Section>& sections,
                       const VisitFunction& visit);

}  // namespace pystack::pe
