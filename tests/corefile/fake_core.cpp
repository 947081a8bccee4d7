#include "corefile/fake_core.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "platform/platform.h"

namespace pystack::test {
namespace {

std::string padded(std::string text) { return text.append(-text.size() % 4, '\0'); }

std::string note(const std::string& owner, std::uint32_t type, const std::string& content) {
  const Elf64_Nhdr header{static_cast<Elf64_Word>(owner.size() + 1), static_cast<Elf64_Word>(content.size()), type};
  return raw(header) + padded(owner + '\0') + padded(content);
}

Elf64_Ehdr file_header(Elf64_Half type, std::size_t parts) {
  Elf64_Ehdr header{};
  std::memcpy(header.e_ident, ELFMAG "\2\1\1", SELFMAG + 3);
  header.e_type = type;
  header.e_machine = EM_X86_64;
  header.e_version = EV_CURRENT;
  header.e_phoff = header.e_ehsize = sizeof header;
  header.e_phentsize = sizeof(Elf64_Phdr);
  header.e_phnum = static_cast<Elf64_Half>(std::min<std::size_t>(parts, PN_XNUM));
  return header;
}

}  // namespace

void FakeCore::add_note(std::uint32_t type, const std::string& content) { notes += note("CORE", type, content); }

void FakeCore::add_thread(Pid tid, const user_regs_struct& registers, int signal) {
  elf_prstatus status{};
  status.pr_pid = static_cast<pid_t>(tid);
  status.pr_info.si_signo = signal;
  status.pr_cursig = static_cast<short>(signal);
  std::memcpy(&status.pr_reg, &registers, sizeof registers);
  add_note(NT_PRSTATUS, raw(status));
}

void FakeCore::add_mappings(const std::vector<Mapping>& mappings) {
  std::string table = raw(mappings.size()) + raw(kPage);
  for (const Mapping& mapping : mappings) table += raw(mapping.start) + raw(mapping.end) + raw(mapping.offset / kPage);
  for (const Mapping& mapping : mappings) table += mapping.path + '\0';
  add_note(NT_FILE, table);
}

std::string FakeCore::bytes() const {
  Elf64_Ehdr header = file_header(ET_CORE, segments.size() + 1);
  const std::size_t start = sizeof header + (segments.size() + 1) * sizeof(Elf64_Phdr);
  std::string table = raw(Elf64_Phdr{PT_NOTE, 0, start, 0, 0, notes.size(), 0, 4});
  std::string content = notes;
  for (const Segment& segment : segments) {
    table += raw(Elf64_Phdr{PT_LOAD, segment.flags, start + content.size(), segment.start, 0, segment.dumped.size(),
                            segment.size, kPage});
    content += segment.dumped;
  }
  if (header.e_phnum == PN_XNUM) {
    header.e_shoff = start + content.size();
    header.e_shentsize = sizeof(Elf64_Shdr);
    header.e_shnum = 1;
    Elf64_Shdr section{};
    section.sh_size = 1;
    section.sh_info = static_cast<Elf64_Word>(segments.size() + 1);
    content += raw(section);
  }
  return raw(header) + table + content;
}

std::string fake_library(const std::string& build_id, std::mt19937_64& random) {
  const std::string id = build_id.empty() ? "" : note("GNU", NT_GNU_BUILD_ID, build_id);
  const std::string start = raw(file_header(ET_DYN, 3)) +
                            raw(Elf64_Phdr{PT_LOAD, PF_R, 0, 0, 0, 2 * kPage, 2 * kPage, kPage}) +
                            raw(Elf64_Phdr{PT_LOAD, PF_R | PF_W, 2 * kPage, 2 * kPage, 0, kPage, kPage, kPage}) +
                            raw(Elf64_Phdr{PT_NOTE, PF_R, 232, 232, 0, id.size(), id.size(), 4}) + id;
  return start + random_bytes(3 * kPage - start.size(), random);
}

std::string random_bytes(std::size_t size, std::mt19937_64& random) {
  std::string bytes;
  while (bytes.size() < size) bytes += raw(random());
  return bytes.substr(0, size);
}

Folder::Folder() {
  std::string name = std::filesystem::temp_directory_path() / "cores.XXXXXX";
  path_ = mkdtemp(name.data());
}

std::string Folder::write(const std::string& name, const std::string& content) {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::filesystem::remove(path_ / name);
  std::ofstream(path_ / name, std::ios::binary) << content;
  return path(name);
}

Result<std::unique_ptr<Target>> Folder::open(const std::string& core, CoreOptions options) {
  options.path = write("core", core);
  return open_core(options, platform::file_access());
}

}  // namespace pystack::test
