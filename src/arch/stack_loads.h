#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace pystack {

constexpr std::size_t kStackLoadsWindow = 32;

// The offsets from the stack pointer of the words that this machine code loads into registers. It matches patterns
// and decodes nothing else, so it is only for the few instructions after a call. On aarch64 it finds none: with that
// many callee-saved registers, compilers have no need to spill what we look for.
std::vector<std::uint32_t> stack_loads(std::span<const std::byte, kStackLoadsWindow> code);

}  // namespace pystack
