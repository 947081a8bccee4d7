#include <gelf.h>

#include <optional>
#include <string>

#include "image/elf/dynamic_symbols.h"
#include "image/elf/elf_file.h"
#include "image/elf/segments.h"
#include "image/host_format.h"

namespace pystack {
namespace {

bool is_named(Elf* elf, std::size_t strings, std::size_t offset, std::string_view name) {
  const char* text = elf_strptr(elf, strings, offset);
  return text != nullptr && text == name;
}

Address find_in_symbol_table(Elf* elf, Elf_Scn* table, std::size_t strings, std::string_view name) {
  Elf_Data* data = elf_getdata(table, nullptr);
  GElf_Sym symbol;
  for (int index = 0; gelf_getsym(data, index, &symbol) != nullptr; ++index) {
    if (symbol.st_shndx != SHN_UNDEF && is_named(elf, strings, symbol.st_name, name)) return symbol.st_value;
  }
  return 0;
}

class ElfImage final : public Image {
 public:
  ElfImage(PageCache& memory, const MappedFile& file, Address bias, Address dynamic, const Elf64_Phdr& data)
      : memory_(memory), file_(file), bias_(bias), dynamic_(dynamic), data_(data) {}

  [[nodiscard]] std::pair<Address, std::size_t> writable_data() const override {
    return {data_.p_vaddr + bias_, data_.p_memsz};
  }

  [[nodiscard]] Address find_exported(std::string_view symbol) const override {
    return dynamic_ == 0 ? 0 : elf::find_dynamic_symbol(memory_, dynamic_ + bias_, bias_, symbol).value_or(0);
  }

  [[nodiscard]] Address find_in_file(std::string_view section, std::string_view symbol) const override {
    const File file = memory_.target().open(file_);
    const elf::ElfFile elf(file.get(), elf::ElfFile::Use::Symbols);
    std::size_t names = 0;
    if (elf_getshdrstrndx(elf.get(), &names) != 0) return 0;

    const std::string section_name = "." + std::string(section);
    GElf_Shdr header;
    for (Elf_Scn* next = nullptr; (next = elf_nextscn(elf.get(), next)) && gelf_getshdr(next, &header);) {
      if (is_named(elf.get(), names, header.sh_name, section_name)) return header.sh_addr + bias_;
      // libpython always exports `_PyRuntime`. Only an executable may not, so only its symbol table is worth searching.
      if (header.sh_type == SHT_SYMTAB && file_.is_executable) {
        if (const Address value = find_in_symbol_table(elf.get(), next, header.sh_link, symbol)) return value + bias_;
      }
    }
    return 0;
  }

 private:
  PageCache& memory_;
  const MappedFile& file_;
  Address bias_;
  Address dynamic_;  // Its link-time address.
  Elf64_Phdr data_;  // The last writable segment.
};

}  // namespace

Result<elf::Segments> elf::read_segments(PageCache& memory, Address start) {
  const auto no_image = fail(ErrorKind::File, "no image");
  const Read<Elf64_Ehdr> header = read_struct<Elf64_Ehdr>(memory, start);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return no_image;
  if (header->e_ident[EI_CLASS] != ELFCLASS64) return fail(ErrorKind::Unsupported, "a 32-bit program");
  Segments segments;
  std::optional<Address> bias;
  for (std::size_t index = 0; index < header->e_phnum; ++index) {
    const auto segment = read_struct<Elf64_Phdr>(memory, start + header->e_phoff + index * sizeof(Elf64_Phdr));
    if (!segment) return no_image;
    if (segment->p_type == PT_LOAD && !bias) bias = start - (segment->p_vaddr - segment->p_offset);
    segments.headers.push_back(*segment);
  }
  if (!bias) return no_image;
  segments.bias = *bias;
  return segments;
}

Result<std::unique_ptr<Image>> elf::open_image(PageCache& memory, const MappedFile& file) {
  TRY_SET(const elf::Segments segments, elf::read_segments(memory, file.start));
  return std::make_unique<ElfImage>(memory, file, segments.bias, segments.last(PT_DYNAMIC).p_vaddr,
                                    segments.last(PT_LOAD, PF_W));
}

}  // namespace pystack
