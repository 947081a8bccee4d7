// macOS has no equivalent of RESOLVE_IN_ROOT or O_PATH. So we resolve the path ourselves with lstat, and then check
// that the file we opened is the one that we examined.
#include "platform/macos/logic/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <pwd.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "platform/posix/descriptor.h"

namespace pystack::platform::macos {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 32;
constexpr std::size_t kMaxForks = 16;

tl::unexpected<std::string> because(int error) { return tl::make_unexpected(std::generic_category().message(error)); }

// A new hard link also updates `ctime`, and conda and uv make hard links to files that are in use.
SourceFiles::Time time_written(const struct stat& status) {
  return std::chrono::system_clock::from_time_t(status.st_nlink == 1 ? status.st_ctime
                                                                     : std::min(status.st_ctime, status.st_mtime));
}

// Returns the path with all links resolved. Sets `status` for the file, and `written` to the latest change of the file
// or of a link on the way.
tl::expected<fs::path, std::string> resolve(const fs::path& root, const fs::path& path, const Reader& reader,
                                            struct stat& status, SourceFiles::Time& written) {
  std::vector<fs::path> pending;
  const auto follow = [&](const fs::path& next) { pending.insert(pending.end(), next.begin(), next.end()); };
  follow(path);
  std::reverse(pending.begin(), pending.end());
  fs::path below;  // Relative to the root.
  for (int links = 0; !pending.empty();) {
    const fs::path name = std::move(pending.back());
    pending.pop_back();
    if (name.empty() || name == ".") continue;
    below = name == "/" ? fs::path() : name == ".." ? below.parent_path() : below / name;
    if (lstat((root / below).c_str(), &status) != 0) return because(errno);
    const bool is_folder = S_ISDIR(status.st_mode);
    if (!is_folder) written = std::max(written, time_written(status));
    if (!S_ISLNK(status.st_mode) && !reader.may(is_folder ? S_IXOTH : S_IROTH, status)) return because(EACCES);
    if (!S_ISLNK(status.st_mode)) continue;
    if (++links > kMaxLinks) return because(ELOOP);
    std::error_code error;
    const fs::path link = fs::read_symlink(root / below, error);
    if (error) return because(error.value());
    const auto before = static_cast<std::ptrdiff_t>(pending.size());
    follow(link);
    std::reverse(pending.begin() + before, pending.end());
    below = below.parent_path();
  }
  return root / below;
}

// We do not get a process's supplementary groups, so only its user's primary group counts.
Reader reader_for(std::uint32_t user) {
  const passwd* account = getpwuid(user);
  return {user, account != nullptr ? std::vector{account->pw_gid} : std::vector<gid_t>()};
}

std::optional<SourceFiles::Found> if_opened(Opened opened) {
  return opened ? std::optional(std::move(*opened)) : std::nullopt;
}

// Follows the chain of forks upwards. If the parent has another name, the fork has been reparented, as a daemon is.
std::vector<SourceFiles::Start> starts_of(Kernel& kernel, Pid pid) {
  std::vector<SourceFiles::Start> starts;
  for (std::optional<ProcessFacts> facts = kernel.facts_of(pid); facts && facts->start && starts.size() < kMaxForks;) {
    starts.push_back({pid, SourceFiles::Time(std::chrono::microseconds(*facts->start))});
    pid = facts->parent;
    const std::optional<ProcessFacts> parent = facts->is_forked ? kernel.facts_of(pid) : std::nullopt;
    facts = parent && parent->name == facts->name ? parent : std::nullopt;
  }
  return starts;
}

}  // namespace

Opened open_under(const std::string& root, const std::string& path, const Reader& reader) {
  if (path.empty() || path.find('\0') != std::string::npos) return because(ENOENT);
  std::error_code error;
  const fs::path top = fs::canonical(root.empty() ? "/" : root, error);
  const fs::path whole = root.empty() && !error ? fs::absolute(path, error) : fs::path("/" + path);
  if (error) return because(error.value());
  struct stat seen {};
  SourceFiles::Time written;
  TRY_SET(const fs::path place, resolve(top, whole, reader, seen, written));
  if (S_ISDIR(seen.st_mode)) return tl::make_unexpected("it is a folder");
  if (!S_ISREG(seen.st_mode)) return tl::make_unexpected("it is not a regular file");

  Descriptor descriptor(open(place.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat opened {};
  if (!descriptor || fstat(descriptor.get(), &opened) != 0) return because(errno);
  if (opened.st_dev != seen.st_dev || opened.st_ino != seen.st_ino || !S_ISREG(opened.st_mode)) {
    return tl::make_unexpected("it was replaced meanwhile");
  }
  File file(fdopen(descriptor.get(), "rb"));
  if (!file) return because(errno);
  descriptor.release();
  return SourceFiles::Found{std::move(file), place, written};
}

// The kernel reports both folders as paths from our root, so under chroot the working folder begins with the root.
Opened open_as_process(const Folders& folders, const std::string& path, const Reader& reader) {
  const std::string root = folders.root.empty() ? "/" : folders.root;
  return open_under(root, fs::path(folders.working).lexically_relative(root) / path, reader);
}

std::optional<SourceFiles> source_files_of(Kernel& kernel, Pid pid) {
  const std::optional<Folders> folders = kernel.folders_of(pid);
  const std::optional<ProcessFacts> facts = kernel.facts_of(pid);
  if (!folders || !facts) return std::nullopt;
  return SourceFiles{fmt::format("{} {} {}", facts->user, folders->root, folders->working),
                     [folders = *folders, reader = reader_for(facts->user)](const std::string& path) {
                       return if_opened(open_as_process(folders, path, reader));
                     },
                     starts_of(kernel, pid)};
}

Result<SourceFiles> source_files_under(const std::string& folder) {
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0) return no_source_in(folder, errno);
  if (!S_ISDIR(status.st_mode)) return no_source_in(folder, ENOTDIR);
  return SourceFiles{folder, [=](const std::string& path) { return if_opened(open_under(folder, path)); }};
}

}  // namespace pystack::platform::macos
