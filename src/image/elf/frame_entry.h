#pragma once

#include <elfutils/libdw.h>

#include <cstddef>
#include <cstdint>
#include <span>

// Checks on a CIE and an FDE that must pass before libdw interprets their instructions.
namespace pystack::elf {

// The size of a pointer in this DW_EH_PE encoding. 0 for the LEB128 encodings, which nothing uses for addresses.
std::size_t size_of(std::uint8_t encoding);

// The DW_EH_PE encoding of addresses in this CIE's FDEs. Its `size_of` is 0 if the CIE has a form that no compiler
// emits.
std::uint8_t encoding_of(const Dwarf_CIE& common);

// libdw allocates a rule for every register up to the highest one named, and copies them all for each
// DW_CFA_remember_state, so a few bytes can cost gigabytes. `entry` is the part of the FDE after its CIE pointer.
bool is_within_limits(const Dwarf_CIE& common, std::span<const std::byte> entry);

}  // namespace pystack::elf
