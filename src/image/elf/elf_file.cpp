#include "image/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <gelf.h>
#include <lzma.h>

#include <algorithm>

namespace pystack::elf {
namespace {

constexpr std::size_t kMaxTotalSize = std::size_t{4} << 30;
constexpr std::size_t kMaxMiniDebugInfo = 256 << 20;

// Empty if it is damaged or too large.
std::vector<std::byte> unpack_xz(std::span<const std::byte> packed) {
  for (std::size_t room = 8 * packed.size(); room > 0 && room <= kMaxMiniDebugInfo; room *= 4) {
    std::vector<std::byte> bytes(room);
    std::uint64_t memory_limit = kMaxMiniDebugInfo;
    std::size_t taken = 0;
    std::size_t size = 0;
    const lzma_ret outcome =
        lzma_stream_buffer_decode(&memory_limit, 0, nullptr, reinterpret_cast<const std::uint8_t*>(packed.data()),
                                  &taken, packed.size(), reinterpret_cast<std::uint8_t*>(bytes.data()), &size, room);
    bytes.resize(size);
    if (outcome == LZMA_OK) return bytes;
    if (outcome != LZMA_BUF_ERROR) break;
  }
  return {};
}

std::size_t unpacked_size(Elf_Scn* section, const GElf_Shdr& header, std::string_view name) {
  if (header.sh_size > ElfFile::kMaxSectionSize) return header.sh_size;
  GElf_Chdr packed{};
  if ((header.sh_flags & SHF_COMPRESSED) != 0) return gelf_getchdr(section, &packed) ? packed.ch_size : header.sh_size;
  // GNU's older `.zdebug` sections are compressed without SHF_COMPRESSED.
  const ssize_t size = name.starts_with(".z") ? dwelf_scn_gnu_compressed_size(section) : -1;
  return size < 0 ? header.sh_size : static_cast<std::size_t>(size);
}

bool is_used(ElfFile::Use use, const GElf_Shdr& header, std::string_view name) {
  switch (use) {
    case ElfFile::Use::Symbols: return header.sh_type == SHT_SYMTAB || header.sh_type == SHT_STRTAB;
    case ElfFile::Use::Links:
      return header.sh_type == SHT_NOTE || name == ".gnu_debuglink" || name == ".gnu_debugaltlink";
    case ElfFile::Use::Anything: break;
  }
  return true;
}

// libelf allocates memory for every section up front. So refuse files with extended section numbering, where `e_shnum`
// is 0 and the real count is in the first section header.
bool has_few_sections(std::FILE* file) {
  Elf64_Ehdr header{};
  // fflush discards data that an earlier read has buffered.
  const bool is_read = std::fflush(file) == 0 && std::fseek(file, 0, SEEK_SET) == 0 &&
                       std::fread(&header, sizeof header, 1, file) == 1 && std::fseek(file, 0, SEEK_SET) == 0;
  return is_read && header.e_ident[EI_CLASS] == ELFCLASS64 && (header.e_shnum != 0 || header.e_shoff == 0);
}

}  // namespace

std::string to_hex(std::span<const std::byte> bytes) {
  std::string text;
  for (const std::byte byte : bytes) text += fmt::format("{:02x}", std::to_integer<unsigned>(byte));
  return text;
}

ElfFile::ElfFile(std::FILE* file, Use use) {
  if (file == nullptr || !has_few_sections(file)) return;
  elf_version(EV_CURRENT);
  // Read instead of mapped: if a mapped file shrinks, we get SIGBUS.
  elf_.reset(elf_begin(fileno(file), ELF_C_READ, nullptr));
  refuse_if_too_large(use);
}

ElfFile::ElfFile(std::vector<std::byte> image) : image_(std::move(image)) {
  if (image_.size() < sizeof(Elf64_Ehdr)) return;
  elf_version(EV_CURRENT);
  elf_.reset(elf_memory(reinterpret_cast<char*>(image_.data()), image_.size()));
  refuse_if_too_large(Use::Anything);
}

// libdw loads and unpacks whole sections, whatever size they claim.
void ElfFile::refuse_if_too_large(Use use) {
  std::size_t total = 0;
  // In a file without sections, libdw loads the PT_NOTE segments to find the build id, so their size counts too.
  GElf_Phdr part;
  for (int index = 0; index < PN_XNUM && elf_nextscn(get(), nullptr) == nullptr && gelf_getphdr(get(), index, &part);
       ++index) {
    if (part.p_type == PT_NOTE) total += std::min<std::size_t>(part.p_filesz, kMaxTotalSize);
    if (total > kMaxSectionSize) return elf_.reset();
  }
  std::size_t names = 0;
  elf_getshdrstrndx(get(), &names);
  GElf_Shdr header;
  if (gelf_getshdr(elf_getscn(get(), names), &header) != nullptr &&
      unpacked_size(elf_getscn(get(), names), header, "") > kMaxSectionSize) {
    return elf_.reset();
  }
  for (Elf_Scn* next = nullptr; (next = elf_nextscn(get(), next)) && gelf_getshdr(next, &header);) {
    const std::string_view name = bounded_name(elf_strptr(get(), names, header.sh_name));
    const bool is_code = (header.sh_flags & SHF_EXECINSTR) != 0 && header.sh_type == SHT_PROGBITS &&
                         name.find("debug") == std::string_view::npos;
    if (header.sh_type == SHT_NOBITS || is_code || !is_used(use, header, name)) continue;
    const std::size_t size = unpacked_size(next, header, name);
    total += size;
    if (size > kMaxSectionSize || total > kMaxTotalSize) return elf_.reset();
  }
}

bool ElfFile::is_relocatable() const {
  GElf_Ehdr header;
  return gelf_getehdr(get(), &header) != nullptr && header.e_type == ET_REL;
}

Elf_Scn* ElfFile::find(std::string_view name) const {
  std::size_t names = 0;
  if (elf_getshdrstrndx(get(), &names) != 0) return nullptr;
  GElf_Shdr header;
  for (Elf_Scn* next = nullptr; (next = elf_nextscn(get(), next)) && gelf_getshdr(next, &header);) {
    if (bounded_name(elf_strptr(get(), names, header.sh_name)) == name) return next;
  }
  return nullptr;
}

bool ElfFile::has(std::string_view section) const {
  GElf_Shdr header;
  return gelf_getshdr(find(section), &header) != nullptr && header.sh_type != SHT_NOBITS;
}

ElfFile::Section ElfFile::section(std::string_view name) const {
  Elf_Scn* found = find(name);
  GElf_Shdr header;
  if (gelf_getshdr(found, &header) == nullptr) return {};
  const bool is_packed = (header.sh_flags & SHF_COMPRESSED) != 0;
  const bool is_readable = header.sh_type != SHT_NOBITS && (header.sh_flags & SHF_EXECINSTR) == 0 &&
                           (!is_packed || elf_compress(found, 0, 0) >= 0);
  const Elf_Data* data = is_readable ? elf_getdata(found, nullptr) : nullptr;
  if (data == nullptr || data->d_buf == nullptr) return {header.sh_addr, {}};
  return {header.sh_addr, {static_cast<const std::byte*>(data->d_buf), data->d_size}};
}

std::string ElfFile::build_id() const {
  const void* bytes = nullptr;
  const ssize_t size = elf_ ? dwelf_elf_gnu_build_id(get(), &bytes) : 0;
  return size <= 0 ? "" : to_hex({static_cast<const std::byte*>(bytes), static_cast<std::size_t>(size)});
}

void ElfFile::for_each_symbol(const std::function<void(const Symbol&)>& visit) const {
  const bool relocatable = is_relocatable();
  for (const char* name : {".symtab", ".dynsym"}) {
    Elf_Scn* table = find(name);
    GElf_Shdr header;
    if (gelf_getshdr(table, &header) == nullptr || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM)) {
      continue;
    }
    Elf_Data* data = elf_getdata(table, nullptr);
    GElf_Sym symbol;
    for (int index = 0; gelf_getsym(data, index, &symbol) != nullptr; ++index) {
      GElf_Shdr home{};
      if (symbol.st_shndx == SHN_UNDEF) continue;
      if (symbol.st_shndx < SHN_LORESERVE) gelf_getshdr(elf_getscn(get(), symbol.st_shndx), &home);
      const int type = GELF_ST_TYPE(symbol.st_info);
      const std::string_view symbol_name = bounded_name(elf_strptr(get(), header.sh_link, symbol.st_name));
      // Hand-written assembly often has symbols without a type. On aarch64, `$x` and `$d` are mapping symbols, not
      // functions.
      const bool is_label = type == STT_NOTYPE && (home.sh_flags & SHF_EXECINSTR) != 0 && !symbol_name.starts_with('$');
      const bool is_code = type == STT_FUNC || type == STT_GNU_IFUNC || is_label;
      visit({symbol_name, symbol.st_value + (relocatable ? home.sh_addr : 0), symbol.st_size, is_code,
             GELF_ST_BIND(symbol.st_info) != STB_LOCAL});
    }
  }
}

void ElfFile::add_functions(SymbolTable& table) const {
  const auto add = [&](const Symbol& symbol) {
    if (symbol.is_code) table.add(symbol.address, symbol.size, symbol.name, symbol.is_exported);
  };
  for_each_symbol(add);
  ElfFile(unpack_xz(section(".gnu_debugdata").bytes)).for_each_symbol(add);
}

}  // namespace pystack::elf
