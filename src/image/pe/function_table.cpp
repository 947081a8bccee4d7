// A function's unwind codes list what its prologue did, last step first. Epilogues have no codes, but the ABI restricts
// their form so much that their instructions can be decoded instead.
#include "image/pe/function_table.h"

#include <algorithm>
#include <array>

#include "base/byte_cursor.h"

namespace pystack::pe {
namespace {

using x86_64::kProgramCounter;
using x86_64::kStackPointer;

constexpr int kMaxChained = 32;
constexpr std::int64_t kSlot = 8;

// Maps the register numbers of instructions and unwind codes to DWARF's.
constexpr std::array<unsigned, 16> kDwarfNumber{0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

// Calls preserve these too on Windows.
constexpr std::array<unsigned, 2> kRsiAndRdi{4, 5};

enum class Code : std::uint8_t {
  Push = 0,
  AllocateLarge = 1,
  AllocateSmall = 2,
  SetFrameRegister = 3,
  Save = 4,
  SaveFar = 5,
  Epilogue = 6,
  SaveVector = 8,
  SaveVectorFar = 9,
  MachineFrame = 10,
};

struct InfoHeader {
  std::uint8_t version_and_flags, prologue_size, code_count, frame;

  [[nodiscard]] unsigned version() const { return version_and_flags & 7U; }
  [[nodiscard]] bool is_chained() const { return (version_and_flags & 0x20) != 0; }
};

std::int64_t next_number(ByteCursor& cursor, int bytes) {
  std::int64_t number = 0;
  for (int index = 0; index < bytes; ++index) number |= std::int64_t{cursor.next()} << 8 * index;
  return number;
}

// A frame's layout, built by undoing the prologue. Offsets count up from the stack pointer at the end of the prologue.
class Frame {
 public:
  void pop(unsigned number) {
    saves_.push_back({kDwarfNumber.at(number), size_, false});
    size_ += kSlot;
  }

  // Applies the unwind codes of the instructions in the first `progress` bytes. Returns false if the codes are
  // malformed.
  bool undo(const InfoHeader& header, std::span<const std::byte> codes, std::uint64_t progress) {
    const std::int64_t start = size_;
    ByteCursor cursor(codes);
    while (!cursor.at_end()) {
      const bool is_done = cursor.next() <= progress || progress >= header.prologue_size;
      const std::uint8_t packed = cursor.next();
      const auto code = static_cast<Code>(packed & 15);
      const unsigned detail = packed >> 4U;
      const std::optional<std::int64_t> operand = operand_of(code, detail, cursor);
      if (!operand || (code == Code::Epilogue && header.version() < 2)) return false;
      if (!is_done) continue;
      switch (code) {
        case Code::Push: pop(detail); break;
        case Code::AllocateLarge:
        case Code::AllocateSmall: size_ += *operand; break;
        case Code::SetFrameRegister:
          anchor_ = {kDwarfNumber.at(header.frame & 15U), size_, std::int64_t{header.frame >> 4} * 16};
          break;
        case Code::Save:
        case Code::SaveFar: saves_.push_back({kDwarfNumber.at(detail), *operand, true, start}); break;
        case Code::MachineFrame:
          size_ += detail != 0 ? kSlot : 0;  // An error code.
          was_interrupted_ = true;
          break;
        default: break;
      }
    }
    return !cursor.overran();
  }

  [[nodiscard]] UnwindRow row(Address function_start) const {
    const std::int64_t cfa = size_ + kSlot;
    UnwindRow row;
    row.function_start = function_start;
    row.cfa_register = anchor_ ? anchor_->number : kStackPointer;
    row.cfa_offset = anchor_ ? cfa - anchor_->place - anchor_->distance : cfa;
    row.is_signal_frame = was_interrupted_;
    row.rules.push_back({kProgramCounter, true, -kSlot});
    if (was_interrupted_) row.rules.push_back({kStackPointer, true, 2 * kSlot});  // After `cs` and the flags.
    for (const Save& save : saves_) {
      const std::int64_t origin = !save.is_move ? 0 : anchor_ ? anchor_->place : save.part_start;
      if (save.number != kStackPointer) row.rules.push_back({save.number, true, origin + save.offset - cfa});
    }
    for (const unsigned number : kRsiAndRdi) {
      if (std::none_of(saves_.begin(), saves_.end(), [&](const Save& save) { return save.number == number; }))
        row.rules.push_back(UnwindRow::Rule::copy(number, number));
    }
    return row;
  }

 private:
  // A saved register. If it was saved by `mov` instead of `push`, the offset counts from the stack pointer at the time
  // the frame register was set, or without a frame register, from the bottom of that part of the frame.
  struct Save {
    unsigned number;
    std::int64_t offset;
    bool is_move;
    std::int64_t part_start = 0;
  };

  // The frame register was set to `distance` above the stack pointer, when that was at `place`.
  struct Anchor {
    unsigned number;
    std::int64_t place;
    std::int64_t distance;
  };

  // The operand of an unwind code, in bytes. Returns nullopt if the code is unknown.
  static std::optional<std::int64_t> operand_of(Code code, unsigned detail, ByteCursor& cursor) {
    switch (code) {
      case Code::AllocateSmall: return kSlot * (detail + 1);
      case Code::AllocateLarge: return detail == 0 ? kSlot * next_number(cursor, 2) : next_number(cursor, 4);
      case Code::Save:
      case Code::SaveVector: return kSlot * next_number(cursor, 2);
      case Code::SaveFar:
      case Code::SaveVectorFar: return next_number(cursor, 4);
      case Code::Push:
      case Code::SetFrameRegister:
      case Code::Epilogue:
      case Code::MachineFrame: return 0;
    }
    return std::nullopt;
  }

  std::int64_t size_ = 0;
  std::vector<Save> saves_;
  std::optional<Anchor> anchor_;
  bool was_interrupted_ = false;
};

std::uint8_t byte_at(PageCache& memory, Address address) {
  return get(memory, address, Field<std::uint8_t>{0}).value_or(0);
}

}  // namespace

FunctionTable::FunctionTable(PageCache& memory, Address base, Address entries, std::size_t count)
    : memory_(memory), base_(base), entries_(std::min(count, kMaxEntries)) {
  if (!memory.target().read_into(entries, std::as_writable_bytes(std::span(entries_)))) entries_ = {};
  std::erase_if(entries_, [](const FunctionEntry& entry) { return entry.begin >= entry.end; });
  const auto by_begin = [](const FunctionEntry& a, const FunctionEntry& b) { return a.begin < b.begin; };
  if (!std::is_sorted(entries_.begin(), entries_.end(), by_begin))
    std::sort(entries_.begin(), entries_.end(), by_begin);
}

const FunctionEntry* FunctionTable::find(Address address) const {
  const Address offset = address - base_;
  const auto after = std::partition_point(entries_.begin(), entries_.end(),
                                          [&](const FunctionEntry& entry) { return entry.begin <= offset; });
  return after != entries_.begin() && offset < std::prev(after)->end ? &*std::prev(after) : nullptr;
}

// With UNW_FLAG_CHAININFO, an entry links to the entry whose whole prologue ran before it. The end of the chain is the
// function's start.
std::optional<UnwindRow> FunctionTable::row_at(Address address) const {
  const FunctionEntry* found = find(address);
  if (found == nullptr) return std::nullopt;
  Frame frame;
  Read<FunctionEntry> entry = *found;
  std::uint64_t progress = address - base_ - found->begin;
  for (int count = 0; entry && count < kMaxChained; ++count, progress = ~std::uint64_t{0}) {
    Address next = base_ + (entry->info & ~1U);  // An odd offset is that of another entry.
    if (entry->info % 2 == 0) {
      const Read<InfoHeader> header = get(memory_, next, Field<InfoHeader>{0});
      if (!header || header->version() == 0 || header->version() > 2) break;
      next += sizeof(InfoHeader);
      const Read<std::vector<std::byte>> codes = memory_.copy(next, std::size_t{header->code_count} * 2);
      if (!codes || !frame.undo(*header, *codes, progress)) break;
      if (!header->is_chained()) return frame.row(base_ + entry->begin);
      next += codes->size() + codes->size() % 4;
    }
    entry = get(memory_, next, Field<FunctionEntry>{0});
  }
  return std::nullopt;
}

// Whether the instruction is a return or a tail call. A direct jump is a tail call if its destination has no frame yet.
bool FunctionTable::leaves_function(Address instruction, bool follows_pop) const {
  const std::uint8_t first = byte_at(memory_, instruction);
  const bool has_prefix = first == 0xF2 || first == 0xF3 || (first & 0xF0) == 0x40;
  const Address at = instruction + (has_prefix ? 1 : 0);
  const std::uint8_t opcode = byte_at(memory_, at);
  if (opcode == 0xC3 || opcode == 0xC2) return true;
  if (opcode == 0xFF) {
    // Compilers mark an indirect tail call with a redundant REX.W prefix, which distinguishes it from a `switch`.
    const std::uint8_t operand = byte_at(memory_, at + 1);
    return (operand & 0x38) == 0x20 && (follows_pop || operand == 0x25 || (first & 0xF8) == 0x48);
  }
  if (opcode != 0xE9 && opcode != 0xEB) return false;
  const std::int64_t distance = opcode == 0xE9 ? 5 + std::int64_t{get(memory_, at, Field<std::int32_t>{1}).value_or(0)}
                                               : 2 + get(memory_, at, Field<std::int8_t>{1}).value_or(0);
  const std::optional<UnwindRow> goal = row_at(at + static_cast<Address>(distance));
  return !goal || (goal->cfa_register == kStackPointer && goal->cfa_offset == kSlot);
}

// The normal row is valid up to the instruction that frees the frame. After that, an epilogue has only pops and a
// return or tail call, which we decode.
std::optional<UnwindRow> FunctionTable::row_of_stop(Address address) const {
  std::optional<UnwindRow> row = row_at(address);
  if (!row) return row;
  Frame rest;
  Address at = address;
  for (std::size_t pops = 0; pops < kDwarfNumber.size(); ++pops) {
    const bool is_high = byte_at(memory_, at) == 0x41;
    const std::uint8_t opcode = byte_at(memory_, at + (is_high ? 1 : 0));
    if ((opcode & 0xF8) != 0x58) break;
    rest.pop((opcode & 7U) + (is_high ? 8 : 0));
    at += is_high ? 2 : 1;
  }
  return leaves_function(at, at != address) ? rest.row(row->function_start) : row;
}

UnwindRow row_of_leaf() { return Frame().row(0); }

}  // namespace pystack::pe
