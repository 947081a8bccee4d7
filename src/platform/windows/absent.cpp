// Windows has no use for the services that only ELF core files and debug files need, so these refuse.
#include "platform/platform.h"

namespace pystack::platform {

FileAccess file_access() {
  const auto refuse = [](const auto&...) -> FileAccess::Opened {
    return tl::make_unexpected("only the build for Linux reads core files");
  };
  return {refuse, refuse};
}

Result<std::function<File(const std::string&)>> debug_file_server() {
  return fail(ErrorKind::Usage,
              "--debuginfod serves the debug files of ELF, which Windows does not use. Leave it out.");
}

std::optional<std::string> stack_sampling_refusal() { return std::nullopt; }

}  // namespace pystack::platform
