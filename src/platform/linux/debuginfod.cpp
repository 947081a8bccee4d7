// libdebuginfod is loaded only on request: it depends on some thirty other libraries, and is not always installed.
#include <dlfcn.h>

#include <cstdlib>

#include "platform/platform.h"

namespace pystack::platform {

Result<std::function<File(const std::string&)>> debug_file_server() {
#ifdef PYSTACK_STATIC
  return fail(ErrorKind::Usage,
              "--debuginfod needs a library, and this static program loads none. Install the debug files on this "
              "machine, or build pystack-sample from its source.");
#else
  const char* urls = std::getenv("DEBUGINFOD_URLS");
  if (urls == nullptr || *urls == '\0') {
    return fail(ErrorKind::Usage, "--debuginfod needs a server. Put its address into DEBUGINFOD_URLS.");
  }
  void* library = dlopen("libdebuginfod.so.1", RTLD_NOW);
  const auto symbol = [&](const char* name) { return library != nullptr ? dlsym(library, name) : nullptr; };
  const auto begin = reinterpret_cast<void* (*)()>(symbol("debuginfod_begin"));
  const auto end = reinterpret_cast<void (*)(void*)>(symbol("debuginfod_end"));
  const auto find = reinterpret_cast<int (*)(void*, const char*, int, char**)>(symbol("debuginfod_find_debuginfo"));
  void* handle = begin != nullptr && end != nullptr && find != nullptr ? begin() : nullptr;
  if (handle == nullptr) {
    return fail(ErrorKind::Usage,
                "--debuginfod needs libdebuginfod.so.1. Debian has it in the package libdebuginfod1.");
  }
  return [find, client = std::shared_ptr<void>(handle, end)](const std::string& build_id) {
    const int descriptor = find(client.get(), build_id.c_str(), 0, nullptr);  // A length of 0 means hexadecimal.
    return File(descriptor >= 0 ? fdopen(descriptor, "rb") : nullptr);
  };
#endif
}

}  // namespace pystack::platform
