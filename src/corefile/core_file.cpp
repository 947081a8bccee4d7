#include "corefile/core_file.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/text.h"
#include "corefile/core_target.h"
#include "corefile/headers.h"
#include "corefile/lost_mappings.h"
#include "corefile/unpack.h"

namespace pystack {
namespace {

using namespace corefile;

std::string truncation(const Headers& headers, std::uint64_t size) {
  const char* lost = headers.notes_are_cut ? "memory and the record of its threads, signal and mapped files" : "memory";
  return fmt::format(
      "the core is truncated: it has {} of {} bytes, so it may lack {}, and stacks may be cut or missing. Check "
      "`ulimit -c`, the limits in coredump.conf, free space, and that it was copied whole.",
      with_commas(size), with_commas(headers.full_size), lost);
}

Result<std::unique_ptr<CoreTarget>> read_core(const CoreOptions& options, const FileAccess& files) {
  FileAccess::Opened opened = files.open_regular({}, options.path);
  if (!opened) return fail(ErrorKind::File, fmt::format("cannot be read: {}. Name a core file.", opened.error()));
  TRY_SET(Unpacked core, unpack(InputFile(std::move(*opened)), files));
  TRY_SET(Headers headers, read_headers(core.file));

  std::vector<std::string> warnings;
  if (core.file.size() < headers.full_size) {
    warnings.push_back(truncation(headers, core.file.size()));
  } else if (core.ends_early) {
    warnings.emplace_back("the compressed core is truncated: it holds all memory, but lacks its checksum.");
  }
  Notes& notes = headers.notes;
  notes.incomplete |= notes.threads.empty();
  if (notes.incomplete && !headers.notes_are_cut) {
    warnings.emplace_back("the core's notes are damaged: thread ids, waits and the signal may be missing.");
  }
  DumpedMemory memory(std::move(core.file), std::move(headers.segments));
  if (notes.mappings.empty()) recover_mappings(memory, notes);
  return std::make_unique<CoreTarget>(std::move(memory), std::move(notes), std::move(warnings), options, files);
}

}  // namespace

Result<std::unique_ptr<Target>> open_core(const CoreOptions& options, const FileAccess& files) {
  if (std::error_code ignored; !options.sysroot.empty() && !std::filesystem::is_directory(options.sysroot, ignored)) {
    return fail(ErrorKind::File, fmt::format("{} is not a folder. Give --sysroot the folder that stands for the "
                                             "process's root.",
                                             printable(options.sysroot)));
  }
  Result<std::unique_ptr<CoreTarget>> target = read_core(options, files);
  if (!target) return fail(ErrorKind::File, fmt::format("{} {}", printable(options.path), target.error().message));
  if (!options.executable.empty()) TRY((*target)->modules().check_executable());
  return std::move(*target);
}

}  // namespace pystack
