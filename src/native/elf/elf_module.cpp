#include "native/elf/elf_module.h"

#include <fmt/format.h>

#include <algorithm>

#include "image/elf/dynamic_symbols.h"
#include "image/elf/elf_file.h"
#include "image/elf/frame_table.h"

namespace pystack::native {

std::shared_ptr<Module> Module::load(PageCache& memory, const Mapping& first, Catalog& catalog) {
  Result<elf::Segments> segments = elf::read_segments(memory, first.start);
  if (!segments) return nullptr;
  auto module = std::make_shared<ElfModule>(memory, first, std::move(*segments), catalog);
  return module->fingerprint().bytes.empty() ? nullptr : module;
}

// The fingerprint is the first page, where linkers put the build id. Without a build id, the segment sizes and symbols
// in that page still tell files apart.
ElfModule::ElfModule(PageCache& memory, Mapping first, elf::Segments segments, Catalog& catalog)
    : Module(std::move(first)), memory_(memory), catalog_(catalog), segments_(std::move(segments)) {
  const auto segment = std::find_if(segments_.headers.begin(), segments_.headers.end(),
                                    [](const Elf64_Phdr& next) { return next.p_type == PT_LOAD; });
  const std::size_t constant_size = (segment->p_flags & PF_W) != 0 ? 0 : segment->p_filesz;
  fingerprint_ = Fingerprint::take(memory, first_.start, std::clamp(constant_size, sizeof(Elf64_Ehdr), kPage));
}

bool ElfModule::has_code_at(const Mapping& mapping) const {
  return std::any_of(segments_.headers.begin(), segments_.headers.end(), [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
           segment.p_vaddr + segments_.bias - segment.p_offset == mapping.start - mapping.offset;
  });
}

std::pair<Address, std::size_t> ElfModule::writable_data() const {
  const Elf64_Phdr data = segments_.last(PT_LOAD, PF_W);
  return {data.p_vaddr + segments_.bias, data.p_memsz};
}

std::string ElfModule::path() const {
  constexpr std::string_view kDeleted = " (deleted)";
  return first_.path.substr(0, first_.path.size() - (first_.path.ends_with(kDeleted) ? kDeleted.size() : 0));
}

// Only root can open a library through /proc/PID/map_files. Either that or the path may lead to another file by now, so
// both are checked against the fingerprint.
File ElfModule::open_file() const {
  if (first_.file == 0) return nullptr;
  const Target& target = memory_.target();
  File file = target.open({first_.start, first_.end, first_.path, first_.is_program});
  if (ElfBinary::begins_with(file.get(), fingerprint_.bytes)) return file;
  file = target.open_path(path());
  return ElfBinary::begins_with(file.get(), fingerprint_.bytes) ? std::move(file) : nullptr;
}

Address ElfModule::find_exported(std::string_view name) const {
  const Address dynamic = segments_.address_of(PT_DYNAMIC);
  return dynamic == 0 ? 0 : elf::find_dynamic_symbol(memory_, dynamic, segments_.bias, name).value_or(0);
}

std::vector<Address> ElfModule::find_symbols(std::span<const std::string_view> names) const {
  std::vector<Address> addresses = Module::find_symbols(names);
  const File file = open_file();
  const elf::ElfFile elf(file.get(), elf::ElfFile::Use::Symbols);
  if (!elf.has(".symtab")) return addresses;
  elf.for_each_symbol([&](const elf::ElfFile::Symbol& symbol) {
    // Link-time optimization may add a suffix to a local name.
    const std::string_view name = symbol.name.substr(0, symbol.name.find(".lto_priv."));
    const auto index = static_cast<std::size_t>(std::find(names.begin(), names.end(), name) - names.begin());
    if (index < names.size() && addresses[index] == 0) addresses[index] = symbol.address + segments_.bias;
  });
  return addresses;
}

std::unique_ptr<ElfBinary> ElfModule::make_binary(File file) const {
  return std::make_unique<ElfBinary>(memory_.target(), path(), std::move(file), fingerprint_.bytes,
                                     segments_.address_of(PT_GNU_EH_FRAME) == 0);
}

std::unique_ptr<ElfBinary> ElfModule::with_loaded_symbols(std::unique_ptr<ElfBinary> binary) const {
  const Address dynamic = segments_.address_of(PT_DYNAMIC);
  if (dynamic == 0 || binary->has_symbols()) return binary;
  elf::add_dynamic_functions(memory_, dynamic, segments_.bias, binary->symbols());
  // If the library was unloaded meanwhile, those symbols may belong to whatever replaced it.
  FingerprintCheck check;
  check.add(fingerprint_);
  return check.verify(memory_.target()) ? std::move(binary) : make_binary(nullptr);
}

// Processes share a binary if each of them, from its own root folder, opens the very same files. Equal mappings do not
// show that: snapshots of one file system repeat its inode numbers, and each root has its own debug files. They serve
// only a process that cannot open the file, as when it was deleted after an earlier process had it opened.
ElfBinary& ElfModule::binary() {
  if (binary_ != nullptr) return *binary_;
  const std::string_view start(reinterpret_cast<const char*>(fingerprint_.bytes.data()), fingerprint_.bytes.size());
  const std::string mapping = fmt::format("{} {} {}", first_.file, first_.path, start);
  std::unique_ptr<ElfBinary> opened = make_binary(open_file());
  std::shared_ptr<Binary>& shared = catalog_.binary(opened->identity(memory_.target().native_view()) + mapping);
  if (!shared) {
    opened = with_loaded_symbols(std::move(opened));
    opened->spare_descriptors(memory_.target());
    shared = std::move(opened);
  }
  if (std::shared_ptr<Binary>& by_mapping = catalog_.binary(mapping); !by_mapping) by_mapping = shared;
  return *(binary_ = static_cast<ElfBinary*>(shared.get()));
}

std::optional<UnwindRow> ElfModule::row_at(Address address) {
  const Address header = segments_.address_of(PT_GNU_EH_FRAME);
  std::optional<UnwindRow> row = header != 0 ? elf::find_loaded_row(memory_, header, address) : std::nullopt;
  if (row) return row;
  row = binary().row_at(address - segments_.bias);
  if (!row) return row_of_entry(address);
  row->function_start += segments_.bias;
  return row;
}

// On aarch64, a program that was linked against an old glibc, as conda's are, has no table for its `_start`.
std::optional<UnwindRow> ElfModule::row_of_entry(Address address) const {
  constexpr Address kSize = 60;
  const Address entry = pystack::load<Elf64_Ehdr>(fingerprint_.bytes.data()).e_entry + segments_.bias;
  if (address - entry >= kSize || !first_.is_program || cpu::kElfMachine != EM_AARCH64) return std::nullopt;
  UnwindRow row;
  row.function_start = entry;
  row.is_outermost = true;
  return row;
}

Address ElfModule::function_start(Address address) {
  const std::optional<SymbolTable::Symbol> symbol = binary().symbols().find(address - segments_.bias);
  // A function's `.cold` part is entered by a jump with the frame already built, so it has no prologue to decode.
  return symbol && symbol->name.find(".cold") == std::string_view::npos ? symbol->start + segments_.bias : 0;
}

LocationId ElfModule::locate(Address address, Address function_start) {
  return catalog_.add(binary(), address - segments_.bias, function_start != 0 ? function_start - segments_.bias : 0);
}

}  // namespace pystack::native
