#include <fmt/format.h>
#include <io.h>

#include <filesystem>
#include <random>

#include "base/text.h"
#include "platform/platform.h"
#include "platform/windows/streams.h"

namespace pystack::platform {
namespace {

using Content = std::function<void(std::ostream&)>;

constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

tl::unexpected<Error> cannot_write(const std::string& path, DWORD error) {
  const char* remedy = error == ERROR_PATH_NOT_FOUND      ? "Create its folder, or choose another file with -o"
                       : error == ERROR_DISK_FULL         ? "Free some space, or choose another file with -o"
                       : error == ERROR_SHARING_VIOLATION ? "Close it where it is open, or choose another file with -o"
                                                          : "Choose another file with -o";
  return fail(ErrorKind::File, fmt::format("cannot write {}: {}. {}.", printable(path), reason_for(error), remedy));
}

// Gives the system's error.
DWORD write_and_close(Handle file, const Content& content) {
  HandleBuffer buffer(file.get());
  std::ostream stream(&buffer);
  content(stream);
  return stream.flush() || buffer.error() != ERROR_SUCCESS ? buffer.error() : ERROR_WRITE_FAULT;
}

// GetFullPathNameW turns device names such as NUL and CON into `\\.\NUL`.
bool is_device(const std::string& path) {
  const std::wstring name = wide(path);
  return path_from([&](wchar_t* full, DWORD size) { return GetFullPathNameW(name.c_str(), size, full, nullptr); })
      .starts_with(LR"(\\.\)");
}

// Stdout, a pipe, a device, or a file in whose folder we cannot create a temporary file.
class OpenFile final : public OutputFile {
 public:
  OpenFile(std::string name, Handle file, bool truncate)
      : name_(std::move(name)), file_(std::move(file)), truncate_(truncate) {}

  Result<void> write(const Content& content) override {
    if (truncate_ && !SetEndOfFile(file_.get())) return cannot_write(name_, GetLastError());
    if (const DWORD error = write_and_close(std::move(file_), content)) return cannot_write(name_, error);
    return {};
  }

 private:
  std::string name_;
  Handle file_;
  bool truncate_;
};

// A regular file that is written under a temporary name in the same folder, and then renamed.
class ReplacedFile final : public OutputFile {
 public:
  ReplacedFile(std::string name, std::filesystem::path path)
      : name_(std::move(name)),
        path_(std::move(path)),
        draft_(path_.parent_path() / fmt::format(".pystack-sample-{:08x}", std::random_device()())) {}

  // Gives the system's error.
  [[nodiscard]] DWORD try_draft() const {
    const Handle file = create_draft(FILE_FLAG_DELETE_ON_CLOSE);
    return file ? ERROR_SUCCESS : GetLastError();
  }

  Result<void> write(const Content& content) override {
    Handle file = create_draft(0);
    if (!file) return cannot_write(name_, GetLastError());
    DWORD error = write_and_close(std::move(file), content);
    if (error == ERROR_SUCCESS) {
      // ReplaceFileW preserves the ACL of an existing file. MoveFileExW serves if there is none.
      if (ReplaceFileW(path_.c_str(), draft_.c_str(), nullptr, REPLACEFILE_IGNORE_MERGE_ERRORS, nullptr, nullptr) ||
          MoveFileExW(draft_.c_str(), path_.c_str(), MOVEFILE_REPLACE_EXISTING)) {
        return {};
      }
      error = GetLastError();
    }
    DeleteFileW(draft_.c_str());
    return cannot_write(name_, error);
  }

 private:
  [[nodiscard]] Handle create_draft(DWORD flags) const {
    return own(CreateFileW(draft_.c_str(), GENERIC_WRITE, 0, nullptr, CREATE_NEW, flags, nullptr));
  }

  std::string name_;
  std::filesystem::path path_;
  std::filesystem::path draft_;
};

Result<std::unique_ptr<OutputFile>> take_stdout() {
  HANDLE stream = GetStdHandle(STD_OUTPUT_HANDLE);
  Handle file = stream == INVALID_HANDLE_VALUE ? nullptr : duplicate(stream);
  if (!file) return cannot_write("to stdout", ERROR_INVALID_HANDLE);
  // Redirect stdout, so that `file` is the only copy and the reader sees end-of-file once the profile is written.
  _dup2(2, 1);
  SetStdHandle(STD_OUTPUT_HANDLE, GetStdHandle(STD_ERROR_HANDLE));
  return std::make_unique<OpenFile>("to stdout", std::move(file), false);
}

}  // namespace

bool names_stdout(const std::string& path) { return path == "-"; }

bool can_be_rewritten(const std::string& path) { return !names_stdout(path) && !is_device(path); }

Result<std::unique_ptr<OutputFile>> prepare_output(const std::string& path) {
  if (names_stdout(path)) return take_stdout();
  const std::filesystem::path given = wide(path);
  Handle existing = own(CreateFileW(given.c_str(), GENERIC_WRITE, kShared, nullptr, OPEN_EXISTING, 0, nullptr));
  if (const DWORD error = GetLastError();
      !existing && (error != ERROR_FILE_NOT_FOUND || !given.has_filename() || is_device(path))) {
    return cannot_write(path, error);
  }
  if (is_device(path)) return std::make_unique<OpenFile>(path, std::move(existing), false);

  // Replace the target of a symbolic link, not the link itself.
  const std::wstring place =
      path_from([&](wchar_t* full, DWORD size) { return GetFinalPathNameByHandleW(existing.get(), full, size, 0); });
  auto file = std::make_unique<ReplacedFile>(path, place.empty() ? given : std::filesystem::path(place));
  const DWORD error = file->try_draft();
  if (error == ERROR_SUCCESS) return file;
  if (!existing) return cannot_write(path, error);
  return std::make_unique<OpenFile>(path, std::move(existing), true);
}

}  // namespace pystack::platform
