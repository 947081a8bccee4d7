#include "arch/stack_loads.h"

#include "arch/cpu.h"

namespace pystack {

std::vector<std::uint32_t> stack_loads(std::span<const std::byte, kStackLoadsWindow> code) {
  std::vector<std::uint32_t> offsets;
  if (cpu::kHasLinkRegister) return offsets;
  constexpr std::size_t kLongestLoad = 8;
  for (std::size_t start = 0; start + kLongestLoad <= code.size(); ++start) {
    const auto byte = [&](std::size_t index) { return load<std::uint8_t>(&code[start + index]); };
    // `mov r64, [rsp + offset]`: REX.W with or without REX.R, the opcode, ModRM, and the SIB byte for rsp alone.
    if ((byte(0) & 0xFB) != 0x48 || byte(1) != 0x8B || byte(3) != 0x24) continue;
    switch (byte(2) & 0xC7) {
      case 0x04: offsets.push_back(0); break;
      case 0x44: offsets.push_back(byte(4)); break;
      case 0x84: offsets.push_back(load<std::uint32_t>(&code[start + 4])); break;
      default: break;
    }
  }
  return offsets;
}

}  // namespace pystack
