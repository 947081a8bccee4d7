#include "platform/linux/denial.h"

#include <fmt/format.h>

namespace pystack::platform {

std::string explain_denial(Pid pid) {
  return fmt::format(
      "not allowed to read process {}. Run pystack-sample as root with CAP_SYS_PTRACE (`sudo`, or in Docker "
      "`--cap-add SYS_PTRACE`), or let it start the program: `pystack-sample -- python app.py`.",
      pid);
}

}  // namespace pystack::platform
