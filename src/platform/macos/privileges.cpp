#include "platform/privileges.h"

#include "platform/posix/setuid.h"

namespace pystack::platform {

Result<void> limit_privileges() { return refuse_setuid("Then run it with sudo."); }

// macOS has no file capabilities.
std::uint64_t exchange_file_capabilities(std::uint64_t /*effective*/) { return 0; }

}  // namespace pystack::platform
