#include "platform/linux/access_rights.h"

#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>

#include "platform/linux/procfs.h"

namespace pystack::platform {
namespace {

constexpr std::size_t kMaxAclEntries = 512;

// The "Uid" and "Gid" lines list the real, effective, saved and file system ids. File access goes by the last.
std::uint32_t id_for_files(std::string_view status, std::string_view key) {
  const std::vector<Pid> ids = to_ids(status_value(status, key));
  return ids.empty() ? UINT32_MAX : static_cast<std::uint32_t>(ids.back());
}

}  // namespace

Reader reader_in(std::string_view status) {
  constexpr std::uint64_t kReadsAll = 1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH;
  Reader reader{id_for_files(status, "Uid"), {id_for_files(status, "Gid")}};
  for (const Pid group : to_ids(status_value(status, "Groups"))) reader.groups.push_back(static_cast<gid_t>(group));
  // Any user has all capabilities in a user namespace of their own, so they count only for root.
  reader.is_privileged &= (to_number(status_value(status, "CapEff"), 16) & kReadsAll) != 0;
  return reader;
}

// The access check algorithm of acl(5). If the file has an ACL, the group bits of its mode are the ACL's mask.
bool has_right(const Reader& reader, mode_t right, const struct stat& status, const std::string& path) {
  if (reader.is_privileged || status.st_uid == reader.user) return reader.may(right, status);
  struct {
    posix_acl_xattr_header header;
    std::array<posix_acl_xattr_entry, kMaxAclEntries> entries;
  } list{};
  const ssize_t size = getxattr(path.c_str(), "system.posix_acl_access", &list, sizeof list);
  if (size <= 0) return errno != ERANGE && reader.may(right, status);

  const std::size_t count = static_cast<std::size_t>(size) / sizeof(posix_acl_xattr_entry);
  const mode_t masked_right = status.st_mode >> 3 & right;
  bool is_in_a_group = false;
  // The entries of users come before those of groups.
  for (const posix_acl_xattr_entry& entry : std::span(list.entries).first(count)) {
    const bool is_granted = (entry.e_perm & masked_right) != 0;
    if (entry.e_tag == ACL_USER && entry.e_id == reader.user) return is_granted;
    if (entry.e_tag != ACL_GROUP && entry.e_tag != ACL_GROUP_OBJ) continue;
    if (!reader.is_in(entry.e_tag == ACL_GROUP ? entry.e_id : status.st_gid)) continue;
    if (is_granted) return true;
    is_in_a_group = true;
  }
  return !is_in_a_group && (status.st_mode & right) != 0;
}

}  // namespace pystack::platform
