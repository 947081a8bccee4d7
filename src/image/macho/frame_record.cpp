#include "image/macho/frame_record.h"

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "base/integer_map.h"

namespace pystack::macho {
namespace {

constexpr std::uint64_t kMaxSearched = 1 << 20;  // How many bytes are searched for a prologue.
constexpr std::size_t kMaxFollowed = 4096;       // How many instructions are followed to find the state.

template <class T>
T value_at(PageCache& memory, Address address) {
  return get(memory, address, Field<T>{0}).value_or(T{});
}

// The first address in the function for which `passes` is true, or 0.
template <class Test>
Address search(Range function, std::size_t stride, Test passes) {
  for (std::uint64_t offset = 0; offset < std::min(function.size, kMaxSearched); offset += stride) {
    if (passes(function.start + offset)) return function.start + offset;
  }
  return 0;
}

// x86 instructions vary in length, so we can decode reliably only at the address itself.
class X86Code {
 public:
  X86Code(PageCache& memory, Range function) : memory_(memory), function_(function) {}

  [[nodiscard]] Address find_prologue() const {
    return search(function_, 1, [&](Address address) { return is_prologue(address); });
  }

  [[nodiscard]] Record record_at(Address address) const {
    if (is_prologue(address) || leaves_at(address) || is_system_call()) return Record::Absent;
    if (is_prologue(address - 1)) return Record::Pushed;
    // If the prologue is not at the start (shrink-wrapping), some paths through the function have no frame.
    return is_prologue(function_.start) ? Record::Linked : Record::Unknown;
  }

 private:
  [[nodiscard]] std::uint8_t byte(Address address) const { return value_at<std::uint8_t>(memory_, address); }

  [[nodiscard]] bool has(Address address, std::initializer_list<std::uint8_t> bytes) const {
    return std::all_of(bytes.begin(), bytes.end(), [&](std::uint8_t next) { return byte(address++) == next; });
  }

  // push rbp; mov rbp, rsp
  [[nodiscard]] bool is_prologue(Address address) const { return has(address, {0x55, 0x48, 0x89, 0xE5}); }

  // The system's stubs set eax and r10, in either order, and call the kernel.
  [[nodiscard]] bool is_system_call() const {
    const Address start = function_.start;
    return (byte(start) == 0xB8 || byte(start + 3) == 0xB8) && has(start + 8, {0x0F, 0x05});
  }

  // Whether a return comes next, or a jump to another function.
  [[nodiscard]] bool leaves_at(Address address) const {
    const bool follows_pop = byte(address - 1) == 0x5D || has(address - 4, {0x5D, 0xC5, 0xF8, 0x77});
    if (has(address, {0xC5, 0xF8, 0x77})) {  // vzeroupper
      if (!follows_pop) return false;
      address += 3;
    }
    const std::uint8_t opcode = byte(address);
    if (opcode == 0xC3) return true;
    if (opcode == 0xE9 || opcode == 0xEB) {
      const Address goal = opcode == 0xE9
                               ? address + 5 + static_cast<Address>(value_at<std::int32_t>(memory_, address + 1))
                               : address + 2 + static_cast<Address>(value_at<std::int8_t>(memory_, address + 1));
      return goal == function_.start || !function_.holds(goal);
    }
    if ((opcode & 0xF0) == 0x40) ++address;
    return follows_pop && byte(address) == 0xFF && (byte(address + 1) & 0x38) == 0x20;
  }

  PageCache& memory_;
  Range function_;
};

struct ArmInstruction {
  std::uint32_t word;

  [[nodiscard]] bool is(std::uint32_t mask, std::uint32_t value) const { return (word & mask) == value; }

  [[nodiscard]] bool links_record() const { return is(0xFFC003FF, 0x910003FD); }  // add x29, sp, #n
  [[nodiscard]] bool saves_record() const { return is(0xFE407FFF, 0xA8007BFD); }  // stp x29, x30, [sp…
  [[nodiscard]] bool loads_record() const { return is(0xFE407FFF, 0xA8407BFD); }  // ldp x29, x30, [sp…
  [[nodiscard]] bool calls() const { return is(0xFC000000, 0x94000000) || is(0xFEFFF000, 0xD63F0000); }
  [[nodiscard]] bool returns() const { return is(0xFFFFF000, 0xD65F0000); }
  [[nodiscard]] bool jumps_by_register() const { return is(0xFEFFF000, 0xD61F0000); }
  [[nodiscard]] bool jumps() const { return is(0xFC000000, 0x14000000); }
  [[nodiscard]] bool traps() const { return is(0xFFE0001F, 0xD4200000) || is(0xFFFF0000, 0); }

  // How far a direct jump or branch leads, in bytes.
  [[nodiscard]] std::optional<Address> distance() const {
    const auto field = [&](int first, int count) {
      return static_cast<Address>(static_cast<std::int32_t>(word << (32 - first - count)) >> (32 - count)) * 4;
    };
    if (jumps()) return field(0, 26);
    if (is(0xFF000000, 0x54000000) || is(0x7E000000, 0x34000000)) return field(5, 19);
    return is(0x7E000000, 0x36000000) ? std::optional(field(5, 14)) : std::nullopt;
  }
};

// Every path from an address must agree on the state of the frame record, so the first instruction on any path that
// depends on that state reveals it.
class ArmCode {
 public:
  ArmCode(PageCache& memory, Range function) : memory_(memory), function_(function) {}

  [[nodiscard]] Address find_prologue() const {
    return search(function_, kSize, [&](Address address) { return at(address).links_record(); });
  }

  [[nodiscard]] Record record_at(Address address) const {
    const Address prologue = find_prologue();
    const std::optional<Record> ahead = look_ahead(address);
    if (prologue == 0) return ahead == Record::Linked ? Record::Unknown : Record::Absent;
    return ahead ? *ahead : look_back(address, prologue);
  }

 private:
  static constexpr std::size_t kSize = 4;

  [[nodiscard]] ArmInstruction at(Address address) const { return {value_at<std::uint32_t>(memory_, address)}; }

  // This follows jumps out of the function too: to another function's prologue, or to a shared epilogue.
  [[nodiscard]] std::optional<Record> look_ahead(Address first) const {
    IntegerMap<bool> seen;
    for (std::vector<Address> pending{first}; !pending.empty() && seen.size() < kMaxFollowed;) {
      const Address address = pending.back();
      pending.pop_back();
      if (!seen.try_emplace(address).second) continue;
      const ArmInstruction next = at(address);
      if (next.loads_record() || next.calls()) return Record::Linked;
      if (next.saves_record() || next.links_record() || next.returns()) return Record::Absent;
      if (next.jumps_by_register() && !function_.holds(address)) return Record::Absent;
      if (const std::optional<Address> distance = next.distance()) pending.push_back(address + *distance);
      if (!next.jumps() && !next.jumps_by_register() && !next.traps()) pending.push_back(address + kSize);
    }
    return std::nullopt;
  }

  // For code that leads only to indirect jumps, which may be a `switch` or a tail call: decide by what came before.
  [[nodiscard]] Record look_back(Address address, Address prologue) const {
    for (std::size_t count = 0; count < kMaxFollowed; ++count) {
      if (address == function_.start) return Record::Absent;
      const ArmInstruction last = at(address -= kSize);
      if (last.loads_record()) return Record::Absent;
      if (last.links_record()) return Record::Linked;
      if (last.jumps() || last.jumps_by_register() || last.returns() || last.traps() || last.calls()) break;
    }
    const auto branches = [&](Address place) { return at(place).distance() || at(place).jumps_by_register(); };
    return search({function_.start, prologue - function_.start}, kSize, branches) == 0 ? Record::Linked
                                                                                       : Record::Unknown;
  }

  PageCache& memory_;
  Range function_;
};

}  // namespace

Record record_at(PageCache& memory, Cpu cpu, Range function, Address address) {
  return cpu == Cpu::Arm ? ArmCode(memory, function).record_at(address) : X86Code(memory, function).record_at(address);
}

Record record_in_calls(PageCache& memory, Cpu cpu, Range function) {
  const Address prologue =
      cpu == Cpu::Arm ? ArmCode(memory, function).find_prologue() : X86Code(memory, function).find_prologue();
  return prologue != 0 ? Record::Linked : Record::Unknown;
}

}  // namespace pystack::macho
