#include "platform/posix/files.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/text.h"
#include "platform/posix/descriptor.h"

namespace pystack::platform {

FileAccess::Opened create_temporary() {
  // Prefer /var/tmp: /tmp is often kept in memory, and an unpacked core can be large.
  const char* chosen = std::getenv("TMPDIR");
  const char* usual = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
  std::string path = fmt::format("{}/pystack-sample.XXXXXX", chosen != nullptr && *chosen != '\0' ? chosen : usual);
  Descriptor descriptor(mkostemp(path.data(), O_CLOEXEC));
  File file(descriptor && unlink(path.c_str()) == 0 ? fdopen(descriptor.get(), "w+b") : nullptr);
  if (!file) return tl::make_unexpected(std::generic_category().message(errno));
  descriptor.release();
  return file;
}

Reader Reader::of(const std::optional<Account>& account) {
  return account ? Reader{account->user, {account->group}} : Reader();
}

bool Reader::is_in(gid_t group) const { return std::find(groups.begin(), groups.end(), group) != groups.end(); }

bool Reader::may(mode_t right, const struct stat& status) const {
  const int shift = status.st_uid == user ? 6 : is_in(status.st_gid) ? 3 : 0;
  return is_privileged || (status.st_mode >> shift & right) != 0;
}

tl::unexpected<Error> no_source_in(const std::string& folder, int error) {
  return fail(ErrorKind::File, fmt::format("cannot look for source in {}: {}. Give --source the folder of a checkout.",
                                           printable(folder), std::generic_category().message(error)));
}

}  // namespace pystack::platform
