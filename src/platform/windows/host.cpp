#include <fmt/format.h>
#include <io.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "platform/kernel_views.h"
#include "platform/platform.h"
#include "platform/windows/system.h"

namespace pystack::platform {

std::unique_ptr<KernelView> kernel_view() { return std::make_unique<KernelView>(); }
std::unique_ptr<ProcessHealth> health_of(Pid /*pid*/) { return std::make_unique<ProcessHealth>(); }

std::string host_name() {
  const char* const name = std::getenv("COMPUTERNAME");
  return name != nullptr ? name : "";
}

Pid own_pid() { return GetCurrentProcessId(); }

Result<std::function<void()>> ready_notifier(int descriptor) {
  if (descriptor != 1 && descriptor != 2)
    return fail(ErrorKind::Usage, "Windows passes on only the descriptors 1 and 2");
  // A copy, since stdout may be redirected later.
  const int copy = _dup(descriptor);
  return [copy] {
    _write(copy, "ready\n", 6);
    _close(copy);
  };
}

Result<bool> create_folder(const std::string& path) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directory(path, error);
  if (!error) return is_new;
  return fail(ErrorKind::File,
              fmt::format("cannot create the folder {}: {}. Name another with -o.", printable(path), error.message()));
}

}  // namespace pystack::platform
