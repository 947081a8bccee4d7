#include "platform/source_files.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <filesystem>
#include <system_error>

#include "platform/linux/procfs.h"
#include "platform/platform.h"
#include "platform/posix/files.h"

namespace pystack::platform {
namespace {

std::string path_of(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

std::filesystem::path link_target(const std::string& link) {
  std::error_code ignored;
  return std::filesystem::read_symlink(link, ignored);
}

std::shared_ptr<Descriptor> hold_folder(const std::string& path) {
  return std::make_shared<Descriptor>(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

// The second of the four ids in such a line is the effective one.
std::uint64_t effective_id(std::string_view status, std::string_view key) {
  std::string_view ids = status_value(status, key);
  take_word(ids);
  return to_number(take_word(ids));
}

Reader reader_in(std::string_view status) {
  Reader reader{static_cast<uid_t>(effective_id(status, "Uid")), {static_cast<gid_t>(effective_id(status, "Gid"))}};
  for (const Pid group : to_ids(status_value(status, "Groups"))) reader.groups.push_back(static_cast<gid_t>(group));
  return reader;
}

std::optional<SourceFiles::Found> open_source(const Descriptor& root, const std::string& path, const Reader& reader) {
  if (path.find('\0') != std::string::npos) return std::nullopt;
  FileAccess::Opened file = file_access().open_regular(path_of(root.get()), path);
  if (!file || !reader.may_read(file->get())) return std::nullopt;
  std::string real_path = link_target(path_of(fileno(file->get())));
  return SourceFiles::Found{std::move(*file), std::move(real_path)};
}

}  // namespace

std::optional<SourceFiles> source_files_of(Pid pid) {
  const Pid tid = live_thread(pid);
  const std::shared_ptr<Descriptor> root = hold_folder(proc_path(tid, "root"));
  const Read<std::string> status = read_proc_file(proc_path(tid, "status"));
  if (!*root || !status) return std::nullopt;
  const Reader reader = reader_in(*status);
  const std::filesystem::path root_path = link_target(proc_path(tid, "root"));
  const std::filesystem::path folder = link_target(proc_path(tid, "cwd")).lexically_relative(root_path);
  return SourceFiles{fmt::format("{} {} {} {}", link_target(proc_path(tid, "ns/mnt")).native(), reader.user,
                                 root_path.native(), folder.native()),
                     [=](const std::string& path) { return open_source(*root, folder / path, reader); }};
}

Result<SourceFiles> source_files_under(const std::string& folder) {
  const std::shared_ptr<Descriptor> root = hold_folder(folder);
  if (!*root) return no_source_in(folder, errno);
  return SourceFiles{folder, [=](const std::string& path) { return open_source(*root, path, Reader{}); }};
}

}  // namespace pystack::platform
