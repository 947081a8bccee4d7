#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <vector>

#include "target/file_access.h"

namespace pystack::platform {

// As `FileAccess::create_temporary`.
FileAccess::Opened create_temporary();

// The user whose permissions we apply when we open a file on a process's behalf.
struct Reader {
  uid_t user = 0;
  std::vector<gid_t> groups = {};
  bool is_privileged = user == 0;

  static Reader of(const std::optional<Account>& account);

  // Whether the mode gives this user that right, which is S_IROTH or S_IXOTH.
  [[nodiscard]] bool may(mode_t right, const struct stat& status) const;
  [[nodiscard]] bool is_in(gid_t group) const;
};

// The error that `source_files_under` returns for an unusable folder.
tl::unexpected<Error> no_source_in(const std::string& folder, int error);

}  // namespace pystack::platform
