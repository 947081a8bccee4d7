#include "corefile/notes.h"

namespace pystack::corefile {
namespace {

using Bytes = std::span<const std::byte>;

// NT_PRSTATUS holds Linux's `elf_prstatus`. The kernel puts the fatal signal into both `pr_info` and `pr_cursig`. gdb
// fills only `pr_cursig`, with the signal that merely stopped a live process, so we read `pr_info`.
bool add_thread(Notes& notes, Bytes status) {
  constexpr Field<std::int32_t> kSignal{0};
  constexpr Field<std::int32_t> kId{32};
  constexpr Field<cpu::LinuxRegisters> kRegisters{112};
  constexpr Field<Address> kFsBase{kRegisters.offset + 21 * kWord};
  if (status.size() < kRegisters.end() || notes.threads.size() == kMaxThreads) return false;
  if (notes.threads.empty()) notes.signal = load(status.data(), kSignal);
  notes.threads.push_back({load(status.data(), kId), load(status.data(), kRegisters)});
  if (cpu::kElfMachine == EM_X86_64) notes.threads.back().thread_pointer = load(status.data(), kFsBase);
  return true;
}

// On aarch64 the thread pointer is in an NT_ARM_TLS note, which follows the thread's NT_PRSTATUS.
bool add_thread_pointer(Notes& notes, Bytes registers) {
  if (registers.size() < kWord || notes.threads.empty() || notes.threads.size() == kMaxThreads) return false;
  notes.threads.back().thread_pointer = load<Address>(registers.data());
  return true;
}

// Linux's `elf_prpsinfo`.
bool add_process(Notes& notes, Bytes info) {
  constexpr Field<std::uint64_t> kFlags{8};
  constexpr Field<std::uint32_t> kUser{16};
  constexpr Field<std::uint32_t> kGroup{20};
  constexpr Field<std::int32_t> kId{24};
  constexpr std::size_t kArguments = 56;
  constexpr std::size_t kArgumentsSize = 80;
  constexpr std::uint64_t kForkedWithoutExec = 0x40;
  if (info.size() < kArguments + kArgumentsSize) return false;
  notes.pid = load(info.data(), kId);
  notes.account = {load(info.data(), kUser), load(info.data(), kGroup)};
  notes.is_forked = (load(info.data(), kFlags) & kForkedWithoutExec) != 0;
  notes.arguments = text_in(info.subspan(kArguments, kArgumentsSize));
  return true;
}

void add_auxiliary_vector(Notes& notes, Bytes pairs) {
  for (; pairs.size() >= sizeof(Elf64_auxv_t); pairs = pairs.subspan(sizeof(Elf64_auxv_t))) {
    const auto pair = load<Elf64_auxv_t>(pairs.data());
    if (pair.a_type == AT_ENTRY) notes.in_executable = pair.a_un.a_val;
    if (pair.a_type == AT_RANDOM) notes.random_bytes = pair.a_un.a_val;
    if (pair.a_type == AT_EXECFN) notes.started_as = pair.a_un.a_val;
  }
}

// NT_FILE holds a count and the unit of offsets, then each mapping's start, end and offset, and then all the paths.
bool add_mappings(Notes& notes, Bytes table) {
  constexpr std::string_view kDeleted = " (deleted)";
  struct Entry {
    std::uint64_t start, end, offset;
  };
  if (table.size() < 2 * kWord || !notes.mappings.empty()) return false;
  const auto count = load<std::uint64_t>(table.data());
  const auto unit = load<std::uint64_t>(table.data() + kWord);
  const Bytes entries = table.subspan(2 * kWord);
  if (count > kMaxMappings || count * sizeof(Entry) > entries.size()) return false;
  Bytes paths = entries.subspan(count * sizeof(Entry));
  for (std::size_t index = 0; index < count; ++index) {
    const auto entry = load<Entry>(&entries[index * sizeof(Entry)]);
    std::string_view path = text_in(paths);
    if (path.size() == paths.size() || entry.start >= entry.end) return false;
    paths = paths.subspan(path.size() + 1);
    if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
    notes.mappings.push_back({entry.start, entry.end, entry.offset * unit, std::string(path.substr(0, kMaxPath))});
  }
  return true;
}

}  // namespace

void Notes::add(const Note& note) {
  if (note.owner == "LINUX" && note.type == NT_ARM_TLS) incomplete |= !add_thread_pointer(*this, note.content);
  if (note.owner != "CORE") return;
  switch (note.type) {
    case NT_PRSTATUS: incomplete |= !add_thread(*this, note.content); break;
    case NT_PRPSINFO: incomplete |= !add_process(*this, note.content); break;
    case NT_FILE: incomplete |= !add_mappings(*this, note.content); break;
    case NT_AUXV: add_auxiliary_vector(*this, note.content); break;
    default: break;
  }
}

}  // namespace pystack::corefile
