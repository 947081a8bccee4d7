// The functions of "platform/platform.h" and "platform/source_files.h" that macOS does not share with Linux.
#include "platform/kernel_views.h"
#include "platform/macos/logic/files.h"
#include "platform/macos/logic/processes.h"
#include "platform/platform.h"
#include "platform/posix/files.h"

namespace pystack::platform {

// The system's allocator has no settings that a running program could change.
void expect_burst_of_allocations() {}

std::unique_ptr<ProcessTree> process_tree() { return macos::process_tree_of(macos::kernel(), std::chrono::seconds(3)); }

std::unique_ptr<KernelView> kernel_view() { return std::make_unique<KernelView>(); }
std::unique_ptr<ProcessHealth> health_of(Pid /*pid*/) { return std::make_unique<ProcessHealth>(); }

FileAccess file_access() {
  const auto open_regular = [](const std::string& root, const std::string& path) -> FileAccess::Opened {
    TRY_SET(SourceFiles::Found found, macos::open_under(root, path));
    return std::move(found.file);
  };
  return {open_regular, create_temporary};
}

std::optional<SourceFiles> source_files_of(Pid pid) { return macos::source_files_of(macos::kernel(), pid); }

// Only a core file has an account, and none is read here.
Result<SourceFiles> source_files_under(const std::string& folder, const std::optional<Account>& /*account*/) {
  return macos::source_files_under(folder);
}

Result<std::function<File(const std::string&)>> debug_file_server() {
  return fail(ErrorKind::Usage, "--debuginfod serves the debug files of Linux only. Leave it out on macOS.");
}

std::optional<std::string> stack_sampling_refusal() { return std::nullopt; }

}  // namespace pystack::platform
