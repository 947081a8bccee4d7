#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "platform/posix/descriptor.h"
#include "platform/posix/number.h"
#include "target/native_view.h"
#include "target/target.h"

// Reading and parsing the files of /proc.
namespace pystack::platform {

std::string proc_path(Pid pid, std::string_view name);
std::string task_path(Pid pid, Pid tid, std::string_view name);

Descriptor open_for_reading(const std::string& path);

// Fails with Denied or ProcessGone.
Read<std::string> read_proc_file(const std::string& path);

// Removes the first line from `text`, with its end.
std::string_view take_line(std::string_view& text);

// Removes the first word from `text`, with the blanks around it.
std::string_view take_word(std::string_view& text);

std::vector<Pid> to_ids(std::string_view text);

// What follows "key:" in a `status` file.
std::string_view status_value(std::string_view status, std::string_view key);

// The fields of a `stat` file from the third on, the first of which is the state.
std::string_view fields_after_name(std::string_view stat);

// The entries of a folder that are numbers.
std::vector<Pid> ids_in(const std::string& folder);

std::vector<Pid> thread_ids(Pid pid);
std::vector<Pid> child_ids(Pid pid);

// With spaces between the arguments. The second is cut to a length fit for a message.
std::string whole_command_line(Pid tid);
std::string command_line_of(Pid tid);

// A thread through which the process's memory can be reached: the first, unless that has ended before the others.
Pid live_thread(Pid pid);

// As `NativeView::mappings` and `Target::mapped_files`, from a `maps` file. `executable` is the path of the program.
std::vector<Mapping> parse_mappings(std::string_view maps, std::string_view executable);
std::vector<MappedFile> parse_mapped_files(std::string_view maps, std::string_view executable);

}  // namespace pystack::platform
