#pragma once

#include <elfutils/libdw.h>

#include <cstddef>
#include <cstdint>
#include <span>

// What we must know of a CIE and an FDE before libdw runs their instructions.
namespace pystack::elf {

// 0 for the encodings of variable size, which nothing uses for addresses.
std::size_t size_of(std::uint8_t encoding);

// How the FDEs of this CIE write their addresses. Its size is 0 if the CIE has a form that no compiler writes.
std::uint8_t encoding_of(const Dwarf_CIE& common);

// libdw makes room for every register up to the highest that is named, and copies all that for each remembered state,
// so a few bytes can cost it gigabytes. `entry` is what follows the FDE's way to its CIE.
bool is_within_limits(const Dwarf_CIE& common, std::span<const std::byte> entry);

}  // namespace pystack::elf
