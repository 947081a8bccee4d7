#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "platform/posix/descriptor.h"
#include "platform/posix/number.h"
#include "target/host.h"
#include "target/native_view.h"
#include "target/target.h"

// Reading and parsing the files of /proc.
namespace pystack::platform {

std::string proc_path(Pid pid, std::string_view name);
std::string task_path(Pid pid, Pid tid, std::string_view name);

Descriptor open_for_reading(const std::string& path);

// Fails with Denied or ProcessGone. ProcessGone is also the result if /proc hides the process or we are out of
// descriptors: `process_exists` and `DescriptorShortage` tell those cases apart.
Read<std::string> read_proc_file(const std::string& path);

// Empty if the link cannot be read.
std::string link_target(const std::string& path);

// Reads the start of /proc/PID/task/TID/NAME into `buffer`. `kept` holds the file open for the next call, if we have
// descriptors to spare. Returns an empty view, with errno set, on failure.
std::string_view poll_task_file(Pid pid, Pid tid, std::string_view name, Descriptor& kept, std::span<char> buffer);

// Whether a process or thread with this id exists, even as a zombie. This needs neither /proc nor any permission.
bool process_exists(Pid pid);

// Removes the first line from `text`, with its end.
std::string_view take_line(std::string_view& text);

// Removes the first word from `text`, with the blanks around it.
std::string_view take_word(std::string_view& text);

std::vector<Pid> to_ids(std::string_view text);

// What follows "key:" in a `status` file.
std::string_view status_value(std::string_view status, std::string_view key);

// The fields of a `stat` file from the third on, the first of which is the state.
std::string_view fields_after_name(std::string_view stat);

// The fields of /proc/PID/stat that we read, numbered as in proc_pid_stat(5).
enum class StatField : std::uint8_t {
  Parent = 4,
  Flags = 9,
  FaultsOfChildren = 11,
  Threads = 20,
  StartTime = 22,
  StartOfStack = 28,
  Processor = 39,
  ExitCode = 52,
};

std::optional<std::uint64_t> field_in(std::string_view stat, StatField wanted);

// Returns nullopt if the file cannot be read.
std::optional<std::uint64_t> stat_field(Pid pid, StatField wanted);

// Whether the process has made no exec since its fork.
bool is_forked(Pid pid);

// Its parent, and `is_forked`, from one read. Returns nullopt if the file cannot be read.
std::optional<ProcessTree::Birth> birth_of(Pid pid);

// When the process started, on the wall clock that file times use. The result is up to 10 ms early.
std::chrono::system_clock::time_point start_time_of(Pid pid);

// The entries of a folder that are numbers.
std::vector<Pid> ids_in(const std::string& folder);

std::vector<Pid> thread_ids(Pid pid);
std::optional<Pid> parent_of(Pid pid);

// The children that /proc/PID/task/*/children lists. Returns nullopt if the process is hidden, or the kernel was built
// without CONFIG_PROC_CHILDREN.
std::optional<std::vector<Pid>> listed_children(Pid pid);

// Every process that /proc shows, with its parent. This reads one file for each process.
std::vector<ProcessTree::Birth> all_processes();
std::vector<Pid> children_among(std::span<const ProcessTree::Birth> processes, Pid parent);

// Uses `listed_children`, or the slower `all_processes` if that fails.
std::vector<Pid> child_ids(Pid pid);

// Those with this id in their parent's pid namespace, or all for the id 0.
std::vector<Pid> children_numbered(Pid pid, Pid own_id);

std::vector<std::string> arguments_of(Pid tid);

// False for a thread that has ended, or is about to.
bool has_memory(Pid pid, Pid tid);

// A thread through which the process's memory can be reached: the first, unless that has ended before the others.
Pid live_thread(Pid pid);

// As `NativeView::mappings` and `Target::mapped_files`, from a `maps` file. `executable` is the path of the program.
std::vector<Mapping> parse_mappings(std::string_view maps, std::string_view executable);
std::vector<MappedFile> parse_mapped_files(std::string_view maps, std::string_view executable);

}  // namespace pystack::platform
