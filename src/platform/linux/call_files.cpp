#include "platform/linux/call_files.h"

#include <cerrno>

#include "platform/linux/procfs.h"

namespace pystack::platform {

std::string_view CallFiles::read(Pid tid, std::string_view name, Descriptor& kept, bool& is_lacking) {
  const std::string_view text = poll_task_file(pid_, tid, name, kept, text_);
  if (!text.empty() || errno == EMFILE || errno == ENFILE) return text;
  bool& cause = errno == EACCES || errno == EPERM ? are_closed_ : is_lacking;
  // The files of an exiting thread pass to root and then vanish, which deserves no warning.
  cause = cause || has_memory(pid_, tid);
  return text;
}

std::vector<std::string> CallFiles::warnings() const {
  const std::string losses =
      "so no thread is paused, blocked threads have no native frames, and waits are known only from Python's stack. ";
  if (are_closed_) {
    return {"/proc/PID/syscall, io and fd are closed to us, " + losses +
            "They take CAP_DAC_READ_SEARCH as well as CAP_SYS_PTRACE: get both, or use sudo."};
  }
  if (lacks_syscall_) {
    return {"this system lacks /proc/PID/syscall, as some sandboxes do, " + losses +
            "For those, run the target outside the sandbox."};
  }
  if (!lacks_io_) return {};
  return {
      "this system lacks /proc/PID/io, which tells whether a pause could cut a write short. So --blocking pauses no "
      "thread. That takes a kernel with CONFIG_TASK_IO_ACCOUNTING."};
}

}  // namespace pystack::platform
