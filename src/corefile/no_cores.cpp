// Built instead of the rest of this folder on systems without elfutils.
#include "corefile/core_file.h"

namespace pystack {

Result<std::unique_ptr<Target>> open_core(const CoreOptions& /*options*/, const FileAccess& /*files*/) {
  return fail(ErrorKind::File, "only the build for Linux reads core files. Run `dump --core` there.");
}

}  // namespace pystack
