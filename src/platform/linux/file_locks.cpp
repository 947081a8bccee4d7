#include "platform/linux/file_locks.h"

#include "platform/linux/procfs.h"

namespace pystack::platform {

// "1: -> FLOCK  ADVISORY  WRITE 4242 fe:00:1234 0 EOF", where only a waiter has the arrow.
std::vector<FileLock> parse_file_locks(std::string_view text, std::string_view prefix) {
  std::vector<FileLock> locks;
  while (!text.empty()) {
    std::string_view line = take_line(text);
    if (!line.starts_with(prefix)) continue;
    line.remove_prefix(prefix.size());
    FileLock lock;
    lock.number = to_number(take_word(line));
    lock.is_waiter = line.starts_with("->");
    if (lock.is_waiter) take_word(line);
    lock.kind = take_word(line);
    take_word(line);
    take_word(line);
    lock.pid = static_cast<Pid>(to_number(take_word(line)));
    lock.place = line;
    const std::string_view file = take_word(line);
    lock.inode = to_number(file.substr(file.rfind(':') + 1));
    if (lock.inode != 0) locks.push_back(std::move(lock));
  }
  return locks;
}

}  // namespace pystack::platform
