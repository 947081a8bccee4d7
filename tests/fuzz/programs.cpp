// What programs, libraries and JITs say of their machine code.
#include "fuzz/loaded.h"
#include "image/elf/dynamic_symbols.h"
#include "image/elf/frame_table.h"
#include "image/elf/segments.h"
#include "image/macho/frame_record.h"
#include "image/macho/macho_image.h"
#include "image/macho/tables.h"
#include "image/pe/function_table.h"
#include "image/pe/pdb.h"
#include "image/pe/pe_image.h"
#include "image/pe/registered_tables.h"
#include "native/elf/jit_files.h"
#include "native/elf/jit_registries.h"
#include "native/module.h"
#include "native/unwinder.h"

namespace pystack::fuzz {
namespace {

constexpr std::size_t kFunctionsTried = 16;
constexpr Address kCode = 0x1000;
constexpr std::size_t kStackSize = 32 * kWord;

void look_for_python(const Result<std::unique_ptr<Image>>& image) {
  if (!image) return;
  std::ignore = (*image)->find_exported("_PyRuntime");
  std::ignore = (*image)->find_in_file("PyRuntime", "_PyRuntime");
  std::ignore = (*image)->find_in_file("absent", "_PyRuntime");
  std::ignore = (*image)->writable_data();
}

void use_table(const pe::FunctionTable& table, Address base) {
  const std::span entries(table.entries());
  for (const pe::FunctionEntry& entry : entries.first(std::min(entries.size(), kFunctionsTried))) {
    for (const std::uint32_t offset : {entry.begin + 2, entry.end - 3, entry.end - 1}) {
      std::ignore = table.row_of_stop(base + offset);
    }
  }
}

// A page of code at `kCode`, which the table may describe.
class Described final : public native::AddressResolver {
 public:
  explicit Described(Input table) : table_(elf::FrameTable::of_eh_frame(table, 0)) {}

  const native::AddressInfo* find(Address address, bool /*is_return*/) override {
    if (address - kCode >= kPage) return nullptr;
    const auto [entry, is_new] = addresses_.try_emplace(address);
    native::AddressInfo& info = entry->second;
    if (is_new) info.row = table_.row_at(address);
    if (address % 4 != 3) info.call = address % 4 == 2 ? kCode : 0;
    if (address % 8 == 0) info.frame_size = 32;
    return &info;
  }

 private:
  elf::FrameTable table_;
  std::map<Address, native::AddressInfo> addresses_;
};

template <class Surroundings>
Surroundings start_of(Input input) {
  Surroundings code{};
  std::memcpy(code.data(), input.data(), code.size());
  return code;
}

void read_instructions(Input code) {
  const auto intel = start_of<x86_64::Surroundings>(code);
  x86_64::read_prologue(code.first(x86_64::kMaxPrologue));
  x86_64::call_before(intel, kCode);
  x86_64::pointer_of_stub(intel, kCode);
  x86_64::frame_at_exit(intel);
  const auto arm = start_of<aarch64::Surroundings>(code);
  aarch64::read_prologue(code.first(aarch64::kMaxPrologue));
  aarch64::call_before(arm, kCode);
  aarch64::pointer_of_stub(arm, kCode);
  aarch64::frame_at_exit(arm);
  aarch64::signal_context(arm);
}

void look_up(const native::JitIndex& functions) {
  for (const Address address : {kCode, kCode + 4, 2 * kCode}) {
    const native::JitPointer function = functions.find(address);
    if (!function) continue;
    expect(function->start <= address && address < function->end, "a function does not hold its address");
    if (function->table) std::ignore = function->table->row_at(address);
  }
}

}  // namespace

// The code that is looked at follows the entry point.
void elf(Input input) {
  Loaded process(input);
  PageCache memory(process);
  look_for_python(open_image(memory, process.file()));
  const Result<elf::Segments> segments = elf::read_segments(memory, process.start);
  if (!segments) return;
  SymbolTable exported;
  std::ignore = elf::add_dynamic_functions(memory, segments->address_of(PT_DYNAMIC), segments->bias, exported);

  native::Catalog catalog;
  const auto module = native::Module::load(memory, {process.start, process.end, 0, 1, process.file().path}, catalog);
  if (!module) return;
  constexpr std::array<std::string_view, 1> kNames{"_PyRuntime"};
  std::ignore = module->find_symbols(kNames);
  const Address entry = segments->bias + get(memory, process.start, Field<Elf64_Ehdr>{0}).value().e_entry;
  for (std::size_t index = 0; index < kFunctionsTried; ++index) {
    const Address address = entry + 13 * index;
    const std::optional<UnwindRow> row = module->row_at(address);
    catalog.frames_at(module->locate(address, row ? row->function_start : module->function_start(address)));
  }
}

// It stands for ntdll.dll as well.
void pe(Input input) {
  Loaded process(input);
  PageCache memory(process);
  look_for_python(pe::open_image(memory, process.file()));
  const std::optional<pe::Headers> headers = pe::read_headers(memory, process.start);
  if (!headers) return;
  pe::read_pdb_link(memory, *headers);
  pe::for_each_export(memory, *headers, [&](std::string_view /*name*/, std::uint32_t offset) {
    expect(offset < headers->image_size, "an export lies outside its image");
  });
  use_table({memory, process.start, process.start + headers->functions.offset,
             headers->functions.size / sizeof(pe::FunctionEntry)},
            process.start);
  const auto tables = pe::RegisteredTables(memory, *headers).read();
  if (!tables || tables->empty()) return;
  use_table({memory, tables->back().base, tables->back().entries, tables->back().count}, tables->back().base);
}

// The link's GUID, and then the file.
void pdb(Input input) {
  constexpr pe::Range kText{0x1000, 0x1000};
  pe::PdbLink link;
  if (input.size() < link.guid.size()) return;
  link.guid = load<decltype(link.guid)>(input.data());
  pe::for_each_function(file_of(input.subspan(link.guid.size())).get(), link, {{{}, kText}},
                        [&](std::string_view /*name*/, std::uint32_t offset, std::uint32_t /*size*/) {
                          expect(kText.holds(offset), "a function lies outside its section");
                        });
}

void macho(Input input) {
  Loaded process(input);
  PageCache memory(process);
  look_for_python(macho::open_image(memory, process.file()));
  const Result<macho::Headers> headers = macho::read_headers(memory, process.start);
  if (!headers) return;
  const macho::Symbols names(memory, *headers);
  const std::vector<Address> starts = macho::read_function_starts(memory, *headers);
  for (std::size_t index = 1; index < std::min(starts.size(), kFunctionsTried); ++index) {
    expect(starts[index - 1] < starts[index], "the functions are not in order");
    const macho::Range function{starts[index - 1], std::min<Address>(starts[index] - starts[index - 1], kPage)};
    std::ignore = names.name_at(function.start);
    std::ignore = headers->section_at(function.start);
    macho::record_in_calls(memory, headers->cpu, function);
    for (const Address offset : {Address{1}, function.size / 8 * 4, function.size - 4}) {
      macho::record_at(memory, headers->cpu, function, function.start + offset);
    }
  }
}

void symbols(Input input) {
  const std::string symbol = text_of(input).substr(0, kMaxSymbolSize);
  expect(readable_name(symbol).size() <= kMaxNameSize + 3, "a name is too long");
  pe::demangle(symbol);
  macho::demangle(symbol);
}

// A stack, and then an `.eh_frame`. The stack's second half also serves as instructions.
void unwind_rules(Input input) {
  if (input.size() < kStackSize) return;
  read_instructions(input.subspan(kStackSize / 2));
  Loaded stack(input.first(kStackSize));
  Described code(input.subspan(kStackSize));
  native::StackCopy copy;
  copy.read(stack, 0, stack.start, stack.start, stack.end);
  cpu::Registers registers = cpu::registers_at(kCode + 0x20, stack.start);
  if (input[0] != std::byte{1}) registers.set(cpu::kFramePointer, stack.start + 8 * kWord);
  native::NativeStack found;
  native::unwind(code, registers, copy, false, found);
  for (std::size_t index = 1; index < found.frames.size(); ++index) {
    expect(found.frames[index].sp == found.frames[index - 1].cfa, "a frame does not follow its callee");
  }
}

// Both files, and the memory from which both registries start.
void jit_records(Input input) {
  native::PerfMap map;
  native::JitDump dump;
  for (native::JitFile* file : std::initializer_list<native::JitFile*>{&map, &dump}) {
    for (const std::size_t size : {input.size() / 2, input.size()}) {
      file->reopen(file_of(input.first(size)));
      file->read_more();
    }
    look_up(file->functions());
  }
  Loaded process(input);
  PageCache memory(process);
  native::GdbRegistry gdb(memory);
  native::FrameRegistry libgcc(memory);
  for (native::JitRegistry* registry : std::initializer_list<native::JitRegistry*>{&gdb, &libgcc}) {
    registry->read({&process.start, 1});
    if (const native::JitPointer function = registry->functions().find(kCode)) registry->invalidate(*function);
    registry->read({&process.start, 1});
    look_up(registry->functions());
  }
}

}  // namespace pystack::fuzz
