#include "corefile/lost_mappings.h"

#include <algorithm>

#include "base/integer_map.h"
#include "corefile/identity.h"

namespace pystack::corefile {
namespace {

constexpr std::size_t kMaxPrograms = 1 << 14;
constexpr std::size_t kMaxDynamicEntries = 1 << 8;

struct Program {
  Address start = 0;
  Address bias = 0;
  Address dynamic = 0;
  std::vector<Elf64_Phdr> loads;
};

std::vector<Program> find_programs(const DumpedMemory& memory) {
  std::vector<Program> programs;
  for (const Segment& segment : memory.segments()) {
    const std::optional<Identity> identity = Identity::at(memory, segment.start);
    if (!identity || programs.size() == kMaxPrograms) continue;
    Program program{segment.start, 0, 0, {}};
    for (const Elf64_Phdr& part : identity->parts()) {
      if (part.p_type == PT_LOAD && program.loads.empty()) program.bias = segment.start - part.p_vaddr + part.p_offset;
      if (part.p_type == PT_LOAD) program.loads.push_back(part);
      if (part.p_type == PT_DYNAMIC) program.dynamic = program.bias + part.p_vaddr;
    }
    if (!program.loads.empty()) programs.push_back(std::move(program));
  }
  return programs;
}

// The address of the dynamic linker's `r_debug`, or 0. Only the executable has it, in its DT_DEBUG entry.
Address linker_record(const DumpedMemory& memory, const Program& program) {
  Elf64_Dyn entry{};
  for (std::size_t index = 0; index < kMaxDynamicEntries; ++index) {
    if (!memory.read(program.dynamic + index * sizeof entry, bytes_of(entry)) || entry.d_tag == DT_NULL) break;
    if (entry.d_tag == DT_DEBUG) return entry.d_un.d_ptr;
  }
  return 0;
}

// The paths in the `link_map` list, keyed by the address of each library's dynamic segment.
IntegerMap<std::string> library_paths(const DumpedMemory& memory, Address record) {
  struct LinkMap {
    Address bias, path, dynamic, next;
  };
  IntegerMap<std::string> paths;
  LinkMap link{0, 0, 0, memory.word(record + kWord).value_or(0)};
  for (std::size_t count = 0; count < kMaxPrograms && memory.read(link.next, bytes_of(link)); ++count) {
    paths[link.dynamic] = memory.text(link.path, kMaxPath);
  }
  return paths;
}

}  // namespace

void recover_mappings(const DumpedMemory& memory, Notes& notes) {
  const std::vector<Program> programs = find_programs(memory);
  const auto executable = std::find_if(programs.begin(), programs.end(), [&](const Program& program) {
    return program.bias == 0 || linker_record(memory, program) != 0;
  });
  IntegerMap<std::string> paths;
  if (executable != programs.end()) {
    paths = library_paths(memory, linker_record(memory, *executable));
    paths[executable->dynamic] = memory.text(notes.started_as, kMaxPath);
    notes.in_executable = executable->start;
  }
  for (const Program& program : programs) {
    const auto path = paths.find(program.dynamic);
    if (path == paths.end()) {
      // The dynamic linker did not load this image, so it may not be laid out as its headers say.
      notes.mappings.push_back({program.start, program.start + kPage, 0, {}});
      continue;
    }
    for (const Elf64_Phdr& part : program.loads) {
      const Address start = program.bias + part.p_vaddr;
      const Address end = (start + part.p_filesz + kPage - 1) / kPage * kPage;
      notes.mappings.push_back({start - start % kPage, end, part.p_offset - start % kPage, path->second});
    }
  }
}

}  // namespace pystack::corefile
