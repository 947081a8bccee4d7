#include "corefile/identity.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>

namespace pystack::corefile {

std::optional<Identity> Identity::at(const DumpedMemory& memory, Address start) {
  Page page;
  return memory.read(start, page) ? from(page) : std::nullopt;
}

std::optional<Identity> Identity::of(const InputFile& file) {
  Page page;
  return file.read_padded(0, page) ? from(page) : std::nullopt;
}

std::optional<Identity> Identity::from(Page& page) {
  const auto header = load<Elf64_Ehdr>(page.data());
  if (!text_in(page).starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64) return std::nullopt;
  const ElfParts elf(page);
  Identity identity;
  identity.parts_ = elf.program_headers(header.e_phoff, header.e_phnum);
  std::size_t constant = kPage;
  for (Elf64_Phdr& part : identity.parts_) {
    if (part.p_type == PT_LOAD) {
      // The build id is not enough: patchelf keeps it while moving content, and a separate debug file has the same id.
      identity.evidence_.insert(identity.evidence_.end(), bytes_of(part).begin(), bytes_of(part).end());
      if (part.p_offset == 0 && (part.p_flags & PF_W)) constant = header.e_phoff + header.e_phnum * sizeof part;
    } else if (part.p_type == PT_NOTE) {
      elf.each_note(part.p_offset, part.p_filesz, [&](const Note& note) {
        if (note.owner != "GNU" || note.type != NT_GNU_BUILD_ID) return;
        identity.build_id_ = fmt::format("{:02x}", fmt::join(note.content, ""));
      });
    }
  }
  // conda's programs have no build id. Their first page has the sizes of all segments and the start of the symbol hash
  // table.
  if (identity.build_id_.empty()) identity.evidence_.assign(page.data(), page.data() + std::min(constant, kPage));
  return identity;
}

bool Identity::matches(const Identity& other) const {
  return build_id_ == other.build_id_ && evidence_ == other.evidence_;
}

std::string Identity::text_beside(const Identity& other) const {
  const uLong checksum = crc32_z(0, reinterpret_cast<const Bytef*>(evidence_.data()), evidence_.size());
  if (build_id_.empty()) return fmt::format("no build id (first page {:08x})", checksum);
  if (build_id_ == other.build_id_) return fmt::format("build id {} (layout {:08x})", build_id_, checksum);
  return "build id " + build_id_;
}

}  // namespace pystack::corefile
