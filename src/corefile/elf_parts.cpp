#include "corefile/elf_parts.h"

namespace pystack::corefile {

ElfParts::ElfParts(const InputFile& file) {
  elf_version(EV_CURRENT);
  elf_.reset(elf_begin(file.descriptor(), ELF_C_READ, nullptr));
}

ElfParts::ElfParts(std::span<std::byte> bytes) {
  elf_version(EV_CURRENT);
  elf_.reset(elf_memory(reinterpret_cast<char*>(bytes.data()), bytes.size()));
}

Elf_Data* ElfParts::chunk(std::uint64_t offset, std::size_t size, Elf_Type type) const {
  return size == 0 ? nullptr : elf_getdata_rawchunk(elf_.get(), static_cast<std::int64_t>(offset), size, type);
}

std::vector<Elf64_Phdr> ElfParts::program_headers(std::uint64_t offset, std::size_t count) const {
  const Elf_Data* data = chunk(offset, count * sizeof(Elf64_Phdr), ELF_T_PHDR);
  if (data == nullptr) return {};
  std::vector<Elf64_Phdr> headers(count);
  std::memcpy(headers.data(), data->d_buf, count * sizeof(Elf64_Phdr));
  return headers;
}

bool ElfParts::each_note(std::uint64_t offset, std::size_t size, const std::function<void(const Note&)>& visit) const {
  Elf_Data* data = chunk(offset, size, ELF_T_NHDR);
  if (data == nullptr) return size == 0;
  const std::span bytes(static_cast<const std::byte*>(data->d_buf), data->d_size);
  for (std::size_t at = 0; at < size;) {
    GElf_Nhdr header;
    std::size_t name = 0;
    std::size_t content = 0;
    at = gelf_getnote(data, at, &header, &name, &content);
    if (at == 0) return false;
    visit({text_in(bytes.subspan(name, header.n_namesz)), header.n_type, bytes.subspan(content, header.n_descsz)});
  }
  return true;
}

std::string_view text_in(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return text.substr(0, text.find('\0'));
}

}  // namespace pystack::corefile
