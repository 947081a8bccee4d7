#include "corefile/core_native_view.h"

#include <algorithm>

#include "image/elf/segments.h"

namespace pystack::corefile {

CoreNativeView::CoreNativeView(Target& target, const DumpedMemory& memory, const Modules& modules, const Notes& notes)
    : target_(target), memory_(memory), modules_(modules), notes_(notes) {
  for (const CoreThread& thread : notes.threads) threads_.emplace(thread.tid, &thread);
  for (const auto& [tid, thread] : threads_) statuses_.push_back({tid, 1, target.is_running(tid)});
}

// gdb omits file-backed code from a core, without even a PT_LOAD for it. So we locate each program's code by its own
// ELF headers.
Read<std::vector<Mapping>> CoreNativeView::mappings() const {
  PageCache memory(target_);
  std::map<Address, Mapping> found;
  std::uint64_t file = 0;
  for (const MappedFile& program : modules_.programs()) {
    const Result<elf::Segments> segments = elf::read_segments(memory, program.start);
    if (!segments) continue;
    found[program.start] = {program.start, program.end, 0, ++file, program.path, false, program.is_executable};
    for (const Elf64_Phdr& code : segments->headers) {
      const Address start = code.p_vaddr + segments->bias;
      const std::vector<FileMapping>& mapped = modules_.mappings();
      const auto at =
          std::partition_point(mapped.begin(), mapped.end(), [&](const auto& next) { return next.end <= start; });
      // A program's file may also be mapped as plain data, in which case its headers do not describe this memory.
      if (code.p_type != PT_LOAD || (code.p_flags & PF_X) == 0 || at == mapped.end() || at->start > start ||
          at->path != program.path || at->offset + (start - at->start) != code.p_offset) {
        continue;
      }
      found[at->start] = {at->start,
                          std::max(at->end, start + code.p_filesz),
                          at->offset,
                          file,
                          program.path,
                          true,
                          program.is_executable};
    }
  }
  for (const Segment& segment : memory_.segments()) {
    const auto after = found.upper_bound(segment.start);
    if (!segment.executable || (after != found.begin() && std::prev(after)->second.end > segment.start)) continue;
    const bool is_vdso = !segment.writable && elf::read_segments(memory, segment.start);
    found[segment.start] = {segment.start, segment.end, 0, 0, is_vdso ? "[vdso]" : "", true};
  }
  std::vector<Mapping> mappings;
  for (auto& [start, mapping] : found) {
    if (mappings.empty() || mappings.back().end <= start) mappings.push_back(std::move(mapping));
  }
  return mappings;
}

std::optional<ThreadStatus> CoreNativeView::status_of(Pid tid) {
  return threads_.contains(tid) ? std::optional(ThreadStatus{tid, 1, target_.is_running(tid)}) : std::nullopt;
}

std::optional<cpu::Registers> CoreNativeView::registers_of(Pid tid) const {
  const auto thread = threads_.find(tid);
  if (thread == threads_.end()) return std::nullopt;
  return cpu::from_linux(thread->second->registers);
}

}  // namespace pystack::corefile
