#include "platform/linux/descriptors.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <atomic>
#include <cerrno>

namespace pystack::platform {
namespace {

// These are global because RLIMIT_NOFILE applies to the whole process.
std::atomic<std::uint64_t> failures;
std::atomic<int> last_error;

rlim_t limit_on_open_files() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur;
}

}  // namespace

// The kernel allocates the lowest free descriptor, so this one's number is the count of those in use below it.
bool may_keep(int descriptor, Reopening reopening) {
  return static_cast<rlim_t>(descriptor) < limit_on_open_files() / (reopening == Reopening::Cheap ? 4 : 2);
}

void note_failed_open(int error) {
  if (error != EMFILE && error != ENFILE) return;
  last_error = error;
  ++failures;
}

DescriptorShortage::DescriptorShortage() : failures_before_(failures) {}

bool DescriptorShortage::has_occurred() const { return failures != failures_before_; }

std::string DescriptorShortage::explanation() {
  if (last_error == ENFILE) return "the whole system ran out of open files. Raise the sysctl fs.file-max.";
  return fmt::format("we ran into our limit of {} open files. Raise it with `ulimit -n`.", limit_on_open_files());
}

}  // namespace pystack::platform
