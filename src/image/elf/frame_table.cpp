#include "image/elf/frame_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <cstdlib>

#include "image/elf/dynamic_symbols.h"
#include "image/elf/elf_file.h"
#include "image/elf/frame_entry.h"

namespace pystack::elf {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::size_t kMaxEntrySize = 1 << 20;
constexpr std::size_t kMaxOperations = 256;

// An entry begins with its length, followed by the CIE id in a CIE, or the CIE pointer in an FDE.
constexpr std::size_t kLengthSize = 4;
constexpr std::size_t kEntryHeader = 8;

constexpr std::array<unsigned char, EI_NIDENT> kIdent{ELFMAG0,    ELFMAG1,     ELFMAG2,   ELFMAG3,
                                                      ELFCLASS64, ELFDATA2LSB, EV_CURRENT};

struct ImageHeaders {
  Elf64_Ehdr file;
  std::array<Elf64_Shdr, 3> sections;
  std::array<char, 16> names;
};

// libdw accepts only a whole ELF image. This builds one whose `.eh_frame` holds just one CIE and one FDE. The FDE keeps
// its original address, so that its pc-relative pointers stay valid.
std::vector<std::byte> image_of(Bytes common, Bytes entry, Address entry_address) {
  ImageHeaders headers{{}, {}, {"\0.eh_frame"}};
  std::copy(kIdent.begin(), kIdent.end(), headers.file.e_ident);
  headers.file.e_type = ET_DYN;
  headers.file.e_machine = cpu::kElfMachine;
  headers.file.e_shoff = offsetof(ImageHeaders, sections);
  headers.file.e_shentsize = sizeof(Elf64_Shdr);
  headers.file.e_shnum = 3;
  headers.file.e_shstrndx = 2;
  const std::size_t size = common.size() + entry.size();
  headers.sections[1] = {1, SHT_PROGBITS, SHF_ALLOC, entry_address - common.size(), sizeof headers, size, 0, 0, 1, 0};
  headers.sections[2] = {0, SHT_STRTAB, 0, 0, offsetof(ImageHeaders, names), sizeof headers.names, 0, 0, 1, 0};

  // The slack is for libdw, which may read a last operand before it checks the bounds.
  std::vector<std::byte> image(sizeof headers + size + 2 * kWord);
  std::memcpy(image.data(), &headers, sizeof headers);
  std::byte* table = &image[sizeof headers];
  std::copy(entry.begin(), entry.end(), std::copy(common.begin(), common.end(), table));
  // Rewrite the CIE id and the CIE pointer. That also converts entries of `.debug_frame` to the form of `.eh_frame`.
  const auto way_back = static_cast<std::uint32_t>(common.size() + kLengthSize);
  std::memset(table + kLengthSize, 0, sizeof way_back);
  std::memcpy(table + common.size() + kLengthSize, &way_back, sizeof way_back);
  return image;
}

Expression to_expression(std::span<const Dwarf_Op> operations) {
  Expression expression;
  for (const Dwarf_Op& next : operations) expression.push_back({next.atom, next.number, next.number2, next.offset});
  return expression;
}

UnwindRow::Rule to_rule(unsigned number, std::span<const Dwarf_Op> operations) {
  if (operations.size() == 1 && operations[0].atom == DW_OP_regx) {
    return UnwindRow::Rule::copy(number, operations[0].number);
  }
  UnwindRow::Rule rule{number, operations.back().atom != DW_OP_stack_value};
  if (!rule.is_in_memory) operations = operations.first(operations.size() - 1);
  const bool from_cfa = !operations.empty() && operations[0].atom == DW_OP_call_frame_cfa;
  if (from_cfa && operations.size() == 2 && operations[1].atom == DW_OP_plus_uconst) {
    rule.offset = static_cast<std::int64_t>(operations[1].number);
  } else if (!from_cfa || operations.size() > 1) {
    rule.expression = to_expression(operations);
  }
  return rule;
}

std::optional<UnwindRow> to_row(Dwarf_Frame* frame) {
  UnwindRow row;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  const auto return_column = static_cast<unsigned>(dwarf_frame_info(frame, nullptr, nullptr, &row.is_signal_frame));
  if (return_column >= cpu::kRegisterCount || dwarf_frame_cfa(frame, &operations, &count) != 0 || count == 0 ||
      count > kMaxOperations) {
    return std::nullopt;
  }
  if (count == 1 && operations->atom == DW_OP_bregx && operations->number < cpu::kRegisterCount) {
    row.cfa_register = static_cast<unsigned>(operations->number);
    row.cfa_offset = static_cast<std::int64_t>(operations->number2);
  } else {
    row.cfa_expression = to_expression({operations, count});
  }
  for (unsigned number = 0; number < cpu::kRegisterCount; ++number) {
    std::array<Dwarf_Op, 3> room{};
    if (dwarf_frame_register(frame, static_cast<int>(number), room.data(), &operations, &count) != 0)
      return std::nullopt;
    if (count > kMaxOperations) return std::nullopt;
    if (count > 0) {
      row.rules.push_back(to_rule(number == return_column ? cpu::kProgramCounter : number, {operations, count}));
    } else if (number == return_column) {
      // Without operations, libdw gives a null pointer for "same value" and another for "undefined".
      row.is_outermost = operations != nullptr && number == cpu::kReturnAddress;
      if (row.is_outermost) continue;
      if (number == cpu::kProgramCounter) return std::nullopt;
      const auto source = number;
      row.rules.push_back(UnwindRow::Rule::copy(cpu::kProgramCounter, source));
    }
  }
  return row;
}

std::optional<UnwindRow> decode(Bytes common, Bytes entry, Address entry_address, Address address) {
  if (common.size() < kEntryHeader || entry.size() < kEntryHeader) return std::nullopt;
  std::vector<std::byte> bytes = image_of(common, entry, entry_address);
  Elf_Data data{&bytes[sizeof(ImageHeaders)], ELF_T_BYTE, EV_CURRENT, common.size(), 0, 1};
  Dwarf_CFI_Entry first;
  Dwarf_Off next = 0;
  if (dwarf_next_cfi(kIdent.data(), &data, true, 0, &next, &first) != 0 || !dwarf_cfi_cie_p(&first) ||
      !is_within_limits(first.cie, entry.subspan(kEntryHeader))) {
    return std::nullopt;
  }
  const ElfFile image(std::move(bytes));
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> table(dwarf_getcfi_elf(image.get()), dwarf_cfi_end);
  Dwarf_Frame* frame = nullptr;
  if (dwarf_cfi_addrframe(table.get(), address, &frame) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
  return to_row(frame);
}

// Empty if it cannot be read.
std::vector<std::byte> read_entry(PageCache& memory, Address address) {
  const std::size_t length = read_struct<std::uint32_t>(memory, address).value_or(0);
  if (length < kLengthSize || length > kMaxEntrySize) return {};
  return memory.copy(address, kLengthSize + length).value_or(std::vector<std::byte>());
}

Bytes entry_at(Bytes table, std::size_t offset) {
  const std::size_t size = kLengthSize + load<std::uint32_t>(&table[offset]);
  return size <= std::min(kMaxEntrySize, table.size() - offset) ? table.subspan(offset, size) : Bytes();
}

std::uint64_t read_encoded(const std::uint8_t* bytes, std::uint8_t encoding) {
  const std::size_t spare_bits = 64 - 8 * size_of(encoding);
  std::uint64_t value = 0;
  std::memcpy(&value, bytes, size_of(encoding));
  if ((encoding & DW_EH_PE_signed) == 0) return value;
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(value << spare_bits) >> spare_bits);
}

}  // namespace

std::optional<UnwindRow> find_loaded_row(PageCache& memory, Address header, Address address) {
  // Every linker writes this form: a version, three encodings, a pointer, the count, and pairs of offsets.
  struct Header {
    std::uint8_t version, pointer_encoding, count_encoding, table_encoding;
    std::uint32_t pointer, count;
  };
  const Header fields = read_struct<Header>(memory, header).value_or(Header{});
  if (fields.version != 1 || size_of(fields.pointer_encoding) != 4 || fields.count_encoding != DW_EH_PE_udata4 ||
      fields.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) {
    return std::nullopt;
  }
  const auto column = [&](std::size_t index, std::size_t which) {
    const Address place = header + sizeof fields + 8 * index + 4 * which;
    return header + static_cast<Address>(read_struct<std::int32_t>(memory, place).value_or(0));
  };
  std::size_t low = 0;
  for (std::size_t high = fields.count; low < high;) {
    const std::size_t middle = (low + high) / 2;
    column(middle, 0) <= address ? low = middle + 1 : high = middle;
  }
  if (low == 0) return std::nullopt;

  const Address place = column(low - 1, 1);
  const std::vector<std::byte> entry = read_entry(memory, place);
  if (entry.empty()) return std::nullopt;
  const Address common = place + kLengthSize - load<std::uint32_t>(&entry[kLengthSize]);
  std::optional<UnwindRow> row = decode(read_entry(memory, common), entry, place, address);
  if (row) row->function_start = column(low - 1, 0);
  return row;
}

FrameTable::FrameTable(Bytes bytes, Address address, Address text, bool is_eh_frame) : address_(address) {
  if (bytes.empty() || bytes.size() > kMaxSize) return;
  bytes_.assign(bytes.begin(), bytes.end());
  Elf_Data data{bytes_.data(), ELF_T_BYTE, EV_CURRENT, bytes_.size(), 0, 1};
  IntegerMap<std::uint8_t> encodings;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off offset = 0, next = 0; dwarf_next_cfi(kIdent.data(), &data, is_eh_frame, offset, &next, &entry) == 0;
       offset = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      encodings[offset] = encoding_of(entry.cie);
      continue;
    }
    const auto known = encodings.find(entry.fde.CIE_pointer);
    if (known == encodings.end()) continue;
    const std::uint8_t encoding = known->second;
    const std::size_t size = size_of(encoding);
    if (size == 0 || entry.fde.end - entry.fde.start < static_cast<std::ptrdiff_t>(2 * size)) continue;
    const Address base = (encoding & 0x70) == DW_EH_PE_textrel ? text : 0;
    const Address here = (encoding & 0x70) == DW_EH_PE_pcrel ? address + offset + kEntryHeader : 0;
    const Address start = base + here + read_encoded(entry.fde.start, encoding);
    const Address end = start + read_encoded(entry.fde.start + size, encoding);
    // A linker may keep the FDEs of functions that it discarded, with a start address of 0.
    if (start != 0 && start < end) functions_.push_back({start, end, offset, entry.fde.CIE_pointer, base});
  }
  std::sort(functions_.begin(), functions_.end(),
            [](const Function& a, const Function& b) { return a.start < b.start; });
}

FrameTable FrameTable::of_eh_frame(Bytes bytes, Address address, Address text) { return {bytes, address, text, true}; }

FrameTable FrameTable::of_debug_frame(Bytes bytes) { return {bytes, 0, 0, false}; }

FrameTable FrameTable::read(PageCache& memory, Address address) {
  std::vector<std::byte> bytes;
  while (bytes.size() < kMaxSize) {
    const std::vector<std::byte> entry = read_entry(memory, address + bytes.size());
    // An FDE whose CIE is not in the table shows that this is no table, or no longer one.
    if (entry.empty() || load<std::uint32_t>(&entry[kLengthSize]) > bytes.size() + kLengthSize) break;
    bytes.insert(bytes.end(), entry.begin(), entry.end());
  }
  return of_eh_frame(bytes, address);
}

const FrameTable::Function* FrameTable::function_at(Address address) const {
  const auto after = std::partition_point(functions_.begin(), functions_.end(),
                                          [&](const Function& next) { return next.start <= address; });
  return after != functions_.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

std::optional<UnwindRow> FrameTable::row_at(Address address) const {
  if (!covers(address)) return std::nullopt;
  const Function& function = *function_at(address);
  std::optional<UnwindRow> row = decode(entry_at(bytes_, function.common), entry_at(bytes_, function.entry),
                                        address_ + function.entry, address - function.base);
  if (row) row->function_start = function.start;
  return row;
}

}  // namespace pystack::elf
