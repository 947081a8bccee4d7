#include "platform/privileges.h"

// On Windows, a program's file gives it no rights that its caller lacks.
namespace pystack::platform {

Result<void> limit_privileges() { return {}; }

std::uint64_t exchange_file_capabilities(std::uint64_t /*effective*/) { return 0; }

}  // namespace pystack::platform
