#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "target/file_access.h"

namespace pystack::platform {

// As `FileAccess::create_temporary`.
FileAccess::Opened create_temporary();

// A user for whom we open files. Root unless it is told otherwise.
struct Reader {
  uid_t user = 0;
  std::vector<gid_t> groups;

  // By the file's mode.
  [[nodiscard]] bool may_read(std::FILE* file) const;
};

// The failure of `source_files_under`.
tl::unexpected<Error> no_source_in(const std::string& folder, int error);

}  // namespace pystack::platform
