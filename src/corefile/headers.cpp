#include "corefile/headers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace pystack::corefile {
namespace {

constexpr std::uint64_t kMaxNotesSize = 1 << 30;
constexpr std::uint64_t kMaxFileSize = std::uint64_t{1} << 60;

tl::unexpected<Error> refuse(std::string message) { return fail(ErrorKind::File, std::move(message)); }

tl::unexpected<Error> damaged(std::string_view what) {
  return refuse(fmt::format("is damaged: {}. Copy it again from its source, or make another core.", what));
}

tl::unexpected<Error> cut_in_headers() {
  return refuse("is truncated within its headers, and holds no memory. Check `ulimit -c` and free space.");
}

tl::unexpected<Error> foreign(std::string_view process) {
  return refuse(
      fmt::format("is the core of {}. pystack-sample reads those of 64-bit programs on {}: open this one with gdb.",
                  process, cpu::kName));
}

// If `e_phnum` is PN_XNUM, the real count is in the first section header, at the end of the file. If that is cut off,
// we assume that the program headers extend to the first content: the notes in a kernel's core, or the first memory
// segment in gdb's.
Result<std::uint64_t> count_segments(const InputFile& file, const Elf64_Ehdr& header) {
  Elf64_Shdr section{};
  const bool has_section = header.e_shoff != 0 && file.read(header.e_shoff, bytes_of(section));
  // libelf allocates for each section. gdb writes one for each segment, and three more.
  if (header.e_shnum == 0 && section.sh_size > kMaxMappings + 3) return damaged("it has too many sections");
  if (header.e_phnum != PN_XNUM) return header.e_phnum;
  if (has_section) return section.sh_info;
  std::array<Elf64_Phdr, 2> first{};
  if (!file.read(header.e_phoff, bytes_of(first))) return cut_in_headers();
  return (std::min(first[0].p_offset, first[1].p_offset) - header.e_phoff) / sizeof(Elf64_Phdr);
}

}  // namespace

Result<void> check_header(std::span<const std::byte> start) {
  if (start.empty()) {
    return refuse("is empty. Check `ulimit -c` and free space where it was written, and make another core.");
  }
  if (!text_in(start).starts_with(ELFMAG)) {
    return refuse("is not a core file. `gcore PID` makes one, and `coredumpctl dump -o FILE` fetches one.");
  }
  if (start.size() < sizeof(Elf64_Ehdr)) return cut_in_headers();
  // The type and the machine are at the same place in a 32-bit header.
  const auto header = load<Elf64_Ehdr>(start.data());
  const bool is_big_endian = header.e_ident[EI_DATA] != ELFDATA2LSB;
  if (header.e_type != (is_big_endian ? ET_CORE << 8 : ET_CORE)) {
    return refuse(
        "is a program or a library, not a core file. Give the core to --core, and its program to --executable.");
  }
  if (is_big_endian) return foreign("a program for a big-endian CPU");
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return foreign("a 32-bit program");
  if (header.e_machine != cpu::kElfMachine) {
    if (header.e_machine == EM_AARCH64 || header.e_machine == EM_X86_64) {
      return refuse(fmt::format(
          "is the core of a program for {0}, and this pystack-sample is built for {1}. Read it with a build for {0}.",
          header.e_machine == EM_AARCH64 ? aarch64::kName : x86_64::kName, cpu::kName));
    }
    return foreign(fmt::format("a program for another CPU (ELF machine {})", header.e_machine));
  }
  if (header.e_phentsize != sizeof(Elf64_Phdr)) return damaged("its header makes no sense");
  return {};
}

Result<Headers> read_headers(const InputFile& file) {
  Elf64_Ehdr header{};
  const auto start = bytes_of(header).first(std::min<std::uint64_t>(sizeof header, file.size()));
  if (!file.read(0, start)) return damaged("its header cannot be read");
  TRY(check_header(start));
  TRY_SET(const std::uint64_t count, count_segments(file, header));
  if (count > kMaxMappings) return damaged(fmt::format("it has more than {} segments", with_commas(kMaxMappings)));
  if (header.e_phoff > file.size() || count * sizeof(Elf64_Phdr) > file.size() - header.e_phoff)
    return cut_in_headers();
  const ElfParts elf(file);

  Headers headers;
  std::uint64_t notes_size = 0;
  for (const Elf64_Phdr& part : elf.program_headers(header.e_phoff, count)) {
    if (part.p_type != PT_LOAD && part.p_type != PT_NOTE) continue;
    if (std::max(part.p_offset, part.p_filesz) > kMaxFileSize || part.p_vaddr + part.p_memsz < part.p_vaddr) {
      return damaged("a segment has an impossible size");
    }
    if (part.p_filesz > 0) headers.full_size = std::max(headers.full_size, part.p_offset + part.p_filesz);
    if (part.p_type == PT_LOAD) {
      headers.segments.push_back({part.p_vaddr, part.p_vaddr + part.p_memsz, part.p_offset,
                                  std::min(part.p_filesz, part.p_memsz), (part.p_flags & PF_W) != 0,
                                  (part.p_flags & PF_X) != 0});
      continue;
    }
    const std::uint64_t size = std::min(part.p_filesz, file.size() - std::min(file.size(), part.p_offset));
    notes_size += size;
    if (notes_size > kMaxNotesSize) return damaged("it has more than 1 GiB of notes");
    const bool whole = elf.each_note(part.p_offset, size, [&](const Note& note) { headers.notes.add(note); });
    headers.notes_are_cut |= size < part.p_filesz;
    headers.notes.incomplete |= !whole || size < part.p_filesz;
  }
  if (headers.segments.empty()) return damaged("it lists no memory");
  return headers;
}

}  // namespace pystack::corefile
