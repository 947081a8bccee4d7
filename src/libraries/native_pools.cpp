#include "libraries/native_pools.h"

#include <algorithm>
#include <initializer_list>

namespace pystack {
namespace {

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::any_of(starts.begin(), starts.end(), [&](std::string_view start) { return text.starts_with(start); });
}

// glibc's debug files name a function by one of its internal aliases, such as `__GI___nanosleep`.
std::string_view without_alias_prefix(std::string_view name) {
  if (name.starts_with("__GI_")) name.remove_prefix(4);
  return name.substr(std::min(name.find_first_not_of('_'), name.size()));
}

}  // namespace

bool waits_for_work(std::string_view function) {
  return starts_with_any(
      without_alias_prefix(function),
      {"pthread_cond_wait", "pthread_cond_timedwait", "pthread_cond_clockwait", "pthread_barrier_wait", "sem_wait",
       "new_sem_wait", "sem_timedwait", "nanosleep", "clock_nanosleep", "epoll_wait", "epoll_pwait",
       "std::condition_variable::wait", "std::sys::sync::condvar", "WaitForSingleObject", "SleepConditionVariable"});
}

bool spins_for_work(std::string_view function) { return function.starts_with("blas_thread_server"); }

bool is_openmp_runtime(std::string_view module) { return starts_with_any(module, {"libgomp", "libomp", "libiomp"}); }

bool is_c_library(std::string_view module) {
  return starts_with_any(module, {"libc.so", "libc-2.", "libm.so", "libm-2.", "libpthread", "ld-", "[vdso]",
                                  "libsystem_", "libdyld", "ucrtbase", "ntdll", "vcruntime", "VCRUNTIME"});
}

}  // namespace pystack
