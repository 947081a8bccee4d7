#pragma once

namespace pystack::platform {

// Kills what `run_shell_line` is running now, with all that it started.
void kill_shell_line();

}  // namespace pystack::platform
