#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "base/text.h"
#include "platform/platform.h"
#include "platform/posix/descriptor.h"
#include "platform/posix/number.h"
#include "platform/posix/sudo.h"

namespace pystack::platform {
namespace {

using Content = std::function<void(std::ostream&)>;

tl::unexpected<Error> cannot_write(const std::string& path, int error) {
  const char* remedy = error == ENOENT   ? "Create its folder, or choose another file with -o"
                       : error == ENOSPC ? "Free some space, or choose another file with -o"
                                         : "Choose another file with -o";
  return fail(ErrorKind::File, fmt::format("cannot write {}: {}. {}.", printable(path), std::strerror(error), remedy));
}

// The standard library has no stream over a descriptor.
class DescriptorBuffer final : public std::streambuf {
 public:
  explicit DescriptorBuffer(int file) : file_(file) { setp(block_.data(), block_.data() + block_.size()); }

  // The errno of the first write that failed, or 0.
  [[nodiscard]] int error() const { return error_; }

 protected:
  int sync() override {
    for (const char* next = pbase(); next != pptr() && error_ == 0;) {
      const ssize_t written = write(file_, next, static_cast<std::size_t>(pptr() - next));
      if (written < 0 && errno != EINTR) error_ = errno;
      if (written > 0) next += written;
    }
    setp(pbase(), epptr());
    return error_ == 0 ? 0 : -1;
  }

  int overflow(int byte) override {
    if (sync() != 0) return traits_type::eof();
    return byte == traits_type::eof() ? 0 : sputc(static_cast<char>(byte));
  }

 private:
  int file_;
  int error_ = 0;
  std::array<char, 1 << 16> block_;
};

// False, with errno set, if it fails.
bool write_and_close(Descriptor file, const Content& content) {
  DescriptorBuffer buffer(file.get());
  std::ostream stream(&buffer);
  content(stream);
  if (stream.flush()) return close(file.release()) == 0;
  errno = buffer.error() != 0 ? buffer.error() : EIO;
  return false;
}

// If the path names one of our descriptors, as /dev/stdout does: its number. Such a file may be shared with other
// processes, so we write at its current position and never replace it.
std::optional<int> descriptor_named(std::string_view path) {
  if (path == "-" || path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (path.starts_with(folder)) return static_cast<int>(to_number(path.substr(folder.size())));
  }
  return std::nullopt;
}

// Stdout, a pipe or a device.
class OpenFile final : public OutputFile {
 public:
  OpenFile(std::string name, Descriptor file) : name_(std::move(name)), file_(std::move(file)) {}

  Result<void> write(const Content& content) override {
    if (!write_and_close(std::move(file_), content)) return cannot_write(name_, errno);
    return {};
  }

 private:
  std::string name_;
  Descriptor file_;
};

// A regular file that must be overwritten in place, because we cannot create a temporary file in its folder. The part
// past its old end is written first, so that a full disk leaves the old content intact.
class OverwrittenFile final : public OutputFile {
 public:
  OverwrittenFile(std::string name, Descriptor file) : name_(std::move(name)), file_(std::move(file)) {}

  Result<void> write(const Content& content) override {
    std::ostringstream stream;
    stream.exceptions(std::ios::badbit);
    content(stream);
    const std::string bytes = std::move(stream).str();
    const auto size = static_cast<off_t>(bytes.size());
    const off_t old_size = lseek(file_.get(), 0, SEEK_END);
    if (old_size < 0) return cannot_write(name_, errno);
    if (!put(bytes, old_size, size)) {
      const int error = errno;
      [[maybe_unused]] const bool restored = ftruncate(file_.get(), old_size) == 0;
      return cannot_write(name_, error);
    }
    if (put(bytes, 0, std::min(old_size, size)) && ftruncate(file_.get(), size) == 0 && close(file_.release()) == 0) {
      return {};
    }
    return cannot_write(name_, errno);
  }

 private:
  [[nodiscard]] bool put(const std::string& bytes, off_t begin, off_t end) const {
    while (begin < end) {
      const ssize_t written = pwrite(file_.get(), bytes.data() + begin, static_cast<std::size_t>(end - begin), begin);
      if (written < 0 && errno != EINTR) return false;
      begin += std::max<ssize_t>(written, 0);
    }
    return true;
  }

  std::string name_;
  Descriptor file_;
};

// A regular file that is written under a temporary name in the same folder, and then renamed.
class ReplacedFile final : public OutputFile {
 public:
  ReplacedFile(std::string name, std::filesystem::path path, mode_t mode, std::optional<User> owner)
      : name_(std::move(name)), path_(std::move(path)), mode_(mode), owner_(owner) {}

  [[nodiscard]] bool can_be_written() const {
    std::string draft;
    return create_draft(draft) && unlink(draft.c_str()) == 0;
  }

  Result<void> write(const Content& content) override {
    std::string draft;
    Descriptor file = create_draft(draft);
    if (!file) return cannot_write(name_, errno);
    // Failures are ignored: some file systems have no owners or modes, and the profile matters more.
    [[maybe_unused]] const bool owned = owner_ && fchown(file.get(), owner_->uid, owner_->gid) == 0;
    fchmod(file.get(), mode_);
    if (write_and_close(std::move(file), content) && rename(draft.c_str(), path_.c_str()) == 0) return {};
    const int error = errno;
    unlink(draft.c_str());
    return cannot_write(name_, error);
  }

 private:
  Descriptor create_draft(std::string& draft) const {
    draft = path_.parent_path() / ".pystack-sample-XXXXXX";
    return Descriptor(mkostemp(draft.data(), O_CLOEXEC));
  }

  std::string name_;
  std::filesystem::path path_;
  mode_t mode_;
  std::optional<User> owner_;
};

// Read once, before there are threads: umask(2) can read the mask only by changing it for a moment.
mode_t mode_of_new_files() {
  static const mode_t mode = [] {
    const mode_t mask = umask(0);
    umask(mask);
    return static_cast<mode_t>(0666 & ~mask);
  }();
  return mode;
}

}  // namespace

bool names_stdout(const std::string& path) { return descriptor_named(path) == STDOUT_FILENO; }

bool can_be_rewritten(const std::string& path) {
  struct stat status {};
  return !descriptor_named(path) && (stat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode));
}

Result<std::unique_ptr<OutputFile>> prepare_output(const std::string& path) {
  if (const std::optional<int> number = descriptor_named(path)) {
    const std::string name = path == "-" ? "to stdout" : path;
    Descriptor file(fcntl(*number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (!file || (fcntl(file.get(), F_GETFL) & O_ACCMODE) == O_RDONLY) return cannot_write(name, EBADF);
    // Redirect stdout, so that `file` is the only copy and the reader sees end-of-file once the profile is written.
    if (*number == STDOUT_FILENO) dup2(STDERR_FILENO, STDOUT_FILENO);
    return std::make_unique<OpenFile>(name, std::move(file));
  }
  Descriptor existing(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
  if (!existing && (errno != ENOENT || path.empty() || path.ends_with('/'))) return cannot_write(path, errno);
  struct stat status {};
  fstat(existing.get(), &status);
  if (existing && !S_ISREG(status.st_mode)) return std::make_unique<OpenFile>(path, std::move(existing));

  // Resolve links only if the file itself is one. A link such as /proc/PID/root leads elsewhere than readlink says.
  std::error_code error;
  const std::filesystem::path place = std::filesystem::is_symlink(path, error)
                                          ? std::filesystem::weakly_canonical(path, error)
                                          : std::filesystem::absolute(path, error);
  if (error) return cannot_write(path, error.value());
  std::optional<User> owner = sudo_caller();
  if (existing && !owner) owner = {status.st_uid, status.st_gid};
  auto file =
      std::make_unique<ReplacedFile>(path, place, existing ? status.st_mode & 0777 : mode_of_new_files(), owner);
  if (file->can_be_written()) return file;
  if (!existing) return cannot_write(path, errno);
  return std::make_unique<OverwrittenFile>(path, std::move(existing));
}

}  // namespace pystack::platform
