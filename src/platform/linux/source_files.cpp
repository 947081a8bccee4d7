#include "platform/source_files.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <map>
#include <mutex>
#include <system_error>

#include "platform/linux/access_rights.h"
#include "platform/linux/procfs.h"
#include "platform/platform.h"

namespace pystack::platform {
namespace {

namespace fs = std::filesystem;
using Time = SourceFiles::Time;

constexpr int kMaxLinks = 40;  // As in the kernel.
constexpr std::size_t kMaxDepth = 256;
constexpr std::size_t kMaxForks = 16;

std::string path_of(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

std::shared_ptr<Descriptor> hold_folder(const std::string& path) {
  return std::make_shared<Descriptor>(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

// Processes with one root share a descriptor for it, whatever their users and working folders.
std::shared_ptr<Descriptor> hold_root(Pid tid, const std::string& identity) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<Descriptor>> held;
  const std::scoped_lock lock(mutex);
  std::erase_if(held, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Descriptor> root = held[identity].lock();
  if (!root || !*root) held[identity] = root = hold_folder(proc_path(tid, "root"));
  return root;
}

Time time_of(const statx_timestamp& stamp) {
  return Time(std::chrono::seconds(std::clamp<std::int64_t>(stamp.tv_sec, 0, UINT32_MAX)) +
              std::chrono::nanoseconds(stamp.tv_nsec));
}

struct statx times_of(int descriptor) {
  struct statx times {};
  statx(descriptor, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &times);
  return times;
}

// When a directory entry last got new content. `ctime` is the best evidence, since `cp -p` can preserve `mtime` but not
// `ctime`. However, a folder's `ctime` also changes with its entries, and a file's with each hard link that conda or uv
// makes to it elsewhere. For those two, `ctime` counts only if the parent folder was modified at that time or later, as
// it is by a rename into it.
Time time_written(int folder, int entry) {
  const struct statx times = times_of(entry);
  const Time changed = time_of(times.stx_ctime);
  const Time modified = time_of(times.stx_mtime);
  if (!S_ISDIR(times.stx_mode) && times.stx_nlink == 1) return changed;
  constexpr std::chrono::milliseconds kOneCall{20};
  const bool may_be_placed = time_of(times_of(folder).stx_mtime) + kOneCall >= changed;
  if (S_ISDIR(times.stx_mode)) return may_be_placed && changed != modified ? changed : Time();
  return may_be_placed ? changed : std::max(modified <= changed ? modified : Time(), time_of(times.stx_btime));
}

// Resolves a path one component at a time, with the permission checks that the kernel would apply to `reader`. Each
// folder is held open from its check on, so nobody can swap in another.
class PathWalk {
 public:
  PathWalk(const Descriptor& root, const Reader& reader) : root_(root), reader_(reader) {}

  std::optional<SourceFiles::Found> open(const fs::path& path) && {
    add_steps(path);
    while (!steps_.empty()) {
      const fs::path name = std::move(steps_.back());
      steps_.pop_back();
      if (!step(name)) return std::nullopt;
    }
    FileAccess::Opened file = file_access().open_regular("", path_of(here()));
    if (!file || held_.empty()) return std::nullopt;
    return SourceFiles::Found{std::move(*file), link_target(path_of(here())), written_};
  }

 private:
  [[nodiscard]] int here() const { return held_.empty() ? root_.get() : held_.back().get(); }

  void add_steps(const fs::path& path) {
    const std::vector<fs::path> names(path.begin(), path.end());
    steps_.insert(steps_.end(), names.rbegin(), names.rend());
  }

  bool step(const fs::path& name) {
    if (name == "/") held_.clear();
    if (name == ".." && !held_.empty()) held_.pop_back();
    if (name.empty() || name == "/" || name == "." || name == "..") return true;
    // O_PATH refers to the file without opening it, so a FIFO or a device is not touched.
    Descriptor next(openat(here(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat status {};
    if (!next || fstat(next.get(), &status) != 0) return false;
    // Every component counts, since a deployment may just rename a folder, or point a link such as `current` elsewhere.
    written_ = std::max(written_, time_written(here(), next.get()));
    if (S_ISLNK(status.st_mode)) return follow(next);
    held_.push_back(std::move(next));
    return held_.size() <= kMaxDepth &&
           has_right(reader_, S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH, status, path_of(here()));
  }

  bool follow(const Descriptor& link) {
    std::array<char, PATH_MAX> target;
    const ssize_t size = readlinkat(link.get(), "", target.data(), target.size());
    if (size <= 0 || ++links_ > kMaxLinks) return false;
    add_steps(std::string_view(target.data(), static_cast<std::size_t>(size)));
    return true;
  }

  const Descriptor& root_;
  const Reader& reader_;
  std::vector<fs::path> steps_;   // The components still to resolve, in reverse order.
  std::vector<Descriptor> held_;  // The resolved components, without the root.
  int links_ = 0;
  Time written_;
};

std::optional<SourceFiles::Found> open_source(const Descriptor& root, const std::string& path, const Reader& reader) {
  return path.find('\0') == std::string::npos ? PathWalk(root, reader).open(path) : std::nullopt;
}

// Follows the chain of forks upwards. If the parent runs another program, the fork has been reparented, as a daemon is.
std::vector<SourceFiles::Start> starts_of(Pid pid) {
  const auto program_of = [](Pid next) { return link_target(proc_path(live_thread(next), "exe")); };
  std::vector<SourceFiles::Start> starts{{pid, start_time_of(pid)}};
  while (starts.size() < kMaxForks && is_forked(pid)) {
    const Pid parent = parent_of(pid).value_or(0);
    if (parent == 0 || program_of(parent) != program_of(pid)) break;
    pid = parent;
    starts.push_back({pid, start_time_of(pid)});
  }
  return starts;
}

}  // namespace

std::optional<SourceFiles> source_files_of(Pid pid) {
  const Pid tid = live_thread(pid);
  const fs::path root_path = link_target(proc_path(tid, "root"));
  const std::string root_identity = link_target(proc_path(tid, "ns/mnt")) + ' ' + root_path.native();
  const std::shared_ptr<Descriptor> root = hold_root(tid, root_identity);
  const Read<std::string> status = read_proc_file(proc_path(tid, "status"));
  if (!*root || !status) return std::nullopt;
  const Reader reader = reader_in(*status);
  const fs::path folder = fs::path(link_target(proc_path(tid, "cwd"))).lexically_relative(root_path);
  return SourceFiles{fmt::format("{} {} {}", root_identity, reader.user, folder.native()),
                     [=](const std::string& path) { return open_source(*root, folder / path, reader); },
                     starts_of(pid)};
}

Result<SourceFiles> source_files_under(const std::string& folder, const std::optional<Account>& account) {
  const std::shared_ptr<Descriptor> root = hold_folder(folder);
  if (!*root) return no_source_in(folder, errno);
  return SourceFiles{folder, [root, reader = Reader::of(account)](const std::string& path) {
                       return open_source(*root, path, reader);
                     }};
}

}  // namespace pystack::platform
