#include "platform/linux/procfs.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>
#include <filesystem>
#include <utility>

#include "platform/linux/descriptors.h"
#include "platform/posix/command_lines.h"

namespace pystack::platform {
namespace {

constexpr std::string_view kBlanks = " \t\n";

void skip_blanks(std::string_view& text) { text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks))); }

tl::unexpected<Fault> fault_from_errno() {
  return fail(errno == EACCES || errno == EPERM ? Fault::Denied : Fault::ProcessGone);
}

}  // namespace

std::string proc_path(Pid pid, std::string_view name) { return fmt::format("/proc/{}/{}", pid, name); }

std::string task_path(Pid pid, Pid tid, std::string_view name) {
  return fmt::format("/proc/{}/task/{}/{}", pid, tid, name);
}

Descriptor open_for_reading(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) note_failed_open(errno);
  return file;
}

Read<std::string> read_proc_file(const std::string& path) {
  const Descriptor file = open_for_reading(path);
  if (!file) return fault_from_errno();
  std::string text;
  std::array<char, kPage> block;
  for (ssize_t size = 0; (size = read(file.get(), block.data(), block.size())) != 0;) {
    if (size < 0) return fault_from_errno();
    text.append(block.data(), static_cast<std::size_t>(size));
  }
  return text;
}

std::string_view poll_task_file(Pid pid, Pid tid, std::string_view name, Descriptor& kept, std::span<char> buffer) {
  const bool is_new = !kept;
  if (is_new) kept = open_for_reading(task_path(pid, tid, name));
  if (!kept) return {};
  const ssize_t size = pread(kept.get(), buffer.data(), buffer.size(), 0);
  const int error = size < 0 ? errno : ENODATA;
  if (size <= 0 || (is_new && !may_keep(kept.get(), Reopening::Cheap))) kept = Descriptor();
  if (size > 0) return {buffer.data(), static_cast<std::size_t>(size)};
  errno = error;
  return {};
}

std::string link_target(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::read_symlink(path, ignored);
}

bool process_exists(Pid pid) {
  return pid > 0 && std::in_range<pid_t>(pid) && (getpgid(static_cast<pid_t>(pid)) >= 0 || errno == EACCES);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

std::string_view take_word(std::string_view& text) {
  skip_blanks(text);
  const std::string_view word = text.substr(0, text.find_first_of(kBlanks));
  text.remove_prefix(word.size());
  skip_blanks(text);
  return word;
}

std::vector<Pid> to_ids(std::string_view text) {
  std::vector<Pid> ids;
  for (skip_blanks(text); !text.empty();) ids.push_back(static_cast<Pid>(to_number(take_word(text))));
  return ids;
}

std::string_view status_value(std::string_view status, std::string_view key) {
  while (!status.empty()) {
    std::string_view line = take_line(status);
    if (!line.starts_with(key) || !line.substr(key.size()).starts_with(':')) continue;
    line.remove_prefix(key.size() + 1);
    skip_blanks(line);
    return line;
  }
  return {};
}

std::string_view fields_after_name(std::string_view stat) {
  // The command name is in parentheses, and may itself contain parentheses and spaces.
  const std::size_t name_end = stat.rfind(") ");
  return name_end == std::string_view::npos ? std::string_view() : stat.substr(name_end + 2);
}

std::optional<std::uint64_t> field_in(std::string_view stat, StatField wanted) {
  std::string_view fields = fields_after_name(stat);
  for (int field = 3; field < static_cast<int>(wanted); ++field) take_word(fields);
  return fields.empty() ? std::nullopt : std::optional(to_number(fields));
}

std::optional<std::uint64_t> stat_field(Pid pid, StatField wanted) {
  return field_in(read_proc_file(proc_path(pid, "stat")).value_or(""), wanted);
}

std::optional<ProcessTree::Birth> birth_of(Pid pid) {
  constexpr std::uint64_t kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC.
  const std::string stat = read_proc_file(proc_path(pid, "stat")).value_or("");
  const std::optional<std::uint64_t> parent = field_in(stat, StatField::Parent);
  if (!parent) return std::nullopt;
  const std::uint64_t flags = field_in(stat, StatField::Flags).value_or(0);
  return ProcessTree::Birth{pid, static_cast<Pid>(*parent), (flags & kForkedWithoutExec) != 0};
}

bool is_forked(Pid pid) { return birth_of(pid).value_or(ProcessTree::Birth{}).is_fork; }

std::chrono::system_clock::time_point start_time_of(Pid pid) {
  using namespace std::chrono;
  const std::uint64_t ticks = stat_field(pid, StatField::StartTime).value_or(0);
  const milliseconds since_boot(ticks * 1000 / static_cast<std::uint64_t>(sysconf(_SC_CLK_TCK)));
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  return system_clock::now() - seconds(uptime.tv_sec) - nanoseconds(uptime.tv_nsec) + since_boot;
}

std::vector<Pid> ids_in(const std::string& folder) {
  std::vector<Pid> ids;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (const std::uint64_t id = to_number(entry->path().filename().native())) ids.push_back(static_cast<Pid>(id));
  }
  note_failed_open(error.value());
  return ids;
}

std::vector<Pid> thread_ids(Pid pid) { return ids_in(proc_path(pid, "task")); }

std::optional<Pid> parent_of(Pid pid) {
  const std::optional<std::uint64_t> parent = stat_field(pid, StatField::Parent);
  return parent ? std::optional(static_cast<Pid>(*parent)) : std::nullopt;
}

std::optional<std::vector<Pid>> listed_children(Pid pid) {
  std::string ids;
  bool is_listed = false;
  for (const Pid tid : thread_ids(pid)) {
    const Read<std::string> list = read_proc_file(task_path(pid, tid, "children"));
    is_listed = is_listed || list.has_value();
    ids += list.value_or("");
  }
  return is_listed || !process_exists(pid) ? std::optional(to_ids(ids)) : std::nullopt;
}

std::vector<ProcessTree::Birth> all_processes() {
  std::vector<ProcessTree::Birth> processes;
  for (const Pid pid : ids_in("/proc")) {
    if (const std::optional<Pid> parent = parent_of(pid)) processes.push_back({pid, *parent});
  }
  return processes;
}

std::vector<Pid> children_among(std::span<const ProcessTree::Birth> processes, Pid parent) {
  std::vector<Pid> children;
  for (const ProcessTree::Birth& process : processes) {
    if (process.parent == parent) children.push_back(process.pid);
  }
  return children;
}

std::vector<Pid> child_ids(Pid pid) {
  std::optional<std::vector<Pid>> listed = listed_children(pid);
  return listed ? std::move(*listed) : children_among(all_processes(), pid);
}

std::vector<Pid> children_numbered(Pid pid, Pid own_id) {
  std::vector<Pid> children = child_ids(pid);
  if (own_id == 0) return children;
  const auto ids_of = [](Pid process) {
    const std::string status = read_proc_file(proc_path(process, "status")).value_or("");
    return to_ids(status_value(status, "NSpid"));
  };
  const std::size_t level = std::max<std::size_t>(ids_of(pid).size(), 1) - 1;
  std::erase_if(children, [&](Pid child) {
    const std::vector<Pid> ids = ids_of(child);
    return (level < ids.size() ? ids[level] : child) != own_id;
  });
  return children;
}

std::vector<std::string> arguments_of(Pid tid) {
  return split_arguments(read_proc_file(proc_path(tid, "cmdline")).value_or(""));
}

bool has_memory(Pid pid, Pid tid) { return to_number(read_proc_file(task_path(pid, tid, "statm")).value_or("")) != 0; }

Pid live_thread(Pid pid) {
  if (has_memory(pid, pid)) return pid;
  const std::vector<Pid> tids = thread_ids(pid);
  const auto live = std::find_if(tids.begin(), tids.end(), [&](Pid tid) { return has_memory(pid, tid); });
  return live == tids.end() ? pid : *live;
}

std::vector<Mapping> parse_mappings(std::string_view maps, std::string_view executable) {
  std::vector<Mapping> mappings;
  while (!maps.empty()) {
    std::string_view line = take_line(maps);
    const std::string_view range = take_word(line);
    const std::string_view access = take_word(line);
    const std::uint64_t offset = to_number(take_word(line), 16);
    const std::string_view device = take_word(line);  // MAJOR:MINOR, of 12 and 20 bits.
    const std::uint64_t inode = to_number(take_word(line));
    const bool holds_code = access.find('x') != std::string_view::npos;
    // A shared mapping may be a device, which a read could disturb.
    if (!holds_code && (offset != 0 || inode == 0 || !access.starts_with('r') || !access.ends_with('p'))) continue;
    // Each file system numbers its own inodes.
    const std::uint64_t device_bits = to_number(device, 16) << 52 | to_number(device.substr(device.find(':') + 1), 16)
                                                                        << 32;
    mappings.push_back({to_number(range, 16), to_number(range.substr(range.find('-') + 1), 16), offset,
                        access.ends_with('p') && inode != 0 ? inode ^ device_bits : 0, std::string(line), holds_code,
                        inode != 0 && line == executable});
  }
  return mappings;
}

std::vector<MappedFile> parse_mapped_files(std::string_view maps, std::string_view executable) {
  std::vector<MappedFile> files;
  for (Mapping& mapping : parse_mappings(maps, executable)) {
    if (mapping.offset == 0 && mapping.file != 0)
      files.push_back({mapping.start, mapping.end, std::move(mapping.path), mapping.is_program});
  }
  return files;
}

}  // namespace pystack::platform
