#include "platform/posix/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/text.h"
#include "platform/posix/descriptor.h"

namespace pystack::platform {

FileAccess::Opened create_temporary() {
  // /tmp is often kept in memory.
  const char* chosen = std::getenv("TMPDIR");
  const char* usual = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
  std::string path = fmt::format("{}/pystack-sample.XXXXXX", chosen != nullptr && *chosen != '\0' ? chosen : usual);
  Descriptor descriptor(mkostemp(path.data(), O_CLOEXEC));
  File file(descriptor && unlink(path.c_str()) == 0 ? fdopen(descriptor.get(), "w+b") : nullptr);
  if (!file) return tl::make_unexpected(std::generic_category().message(errno));
  descriptor.release();
  return file;
}

bool Reader::may_read(std::FILE* file) const {
  struct stat status {};
  if (fstat(fileno(file), &status) != 0) return false;
  if (user == 0) return true;
  if (status.st_uid == user) return (status.st_mode & S_IRUSR) != 0;
  const bool is_member = std::find(groups.begin(), groups.end(), status.st_gid) != groups.end();
  return (status.st_mode & (is_member ? S_IRGRP : S_IROTH)) != 0;
}

tl::unexpected<Error> no_source_in(const std::string& folder, int error) {
  return fail(ErrorKind::File, fmt::format("cannot look for source in {}: {}. Give --source the folder of a checkout.",
                                           printable(folder), std::generic_category().message(error)));
}

}  // namespace pystack::platform
