#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "platform/kernel_views.h"

namespace pystack::platform {

std::unique_ptr<KernelView> kernel_view() { return std::make_unique<KernelView>(); }
std::unique_ptr<ProcessHealth> health_of(Pid /*pid*/) { return std::make_unique<ProcessHealth>(); }

std::string host_name() {
  const char* const name = std::getenv("COMPUTERNAME");
  return name != nullptr ? name : "";
}

Result<bool> create_folder(const std::string& path) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directory(path, error);
  if (!error) return is_new;
  return fail(ErrorKind::File,
              fmt::format("cannot create the folder {}: {}. Name another with -o.", printable(path), error.message()));
}

}  // namespace pystack::platform
