#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/formats.h"
#include "platform/platform.h"

namespace pystack::cli {

// Where a profile goes, from `--output` and `--format`.
class Outputs {
 public:
  // Checks that every output can be written, so that we fail before sampling instead of after it.
  static Result<Outputs> prepare(const std::vector<std::string>& paths, const std::string& format_name);

  // One output in a format that need not be ours, which `write` does not name on stderr.
  static Result<Outputs> prepare_unannounced(const std::string& path, const Format& format);

  // The same formats with other paths. These paths are not checked until they are written.
  [[nodiscard]] Outputs renamed(const std::vector<std::string>& paths) const;

  // The outputs that a later write can replace, which excludes streams. If there are none, one new file with a
  // generated name.
  [[nodiscard]] Outputs rewritable() const;

  // Whether the recording must tell threads apart and keep a timeline.
  [[nodiscard]] bool want_threads_and_times() const;

  [[nodiscard]] bool want_states() const;
  [[nodiscard]] bool want_sources() const;

  // The paths that the user gave, or the generated one.
  [[nodiscard]] std::vector<std::string> paths() const;

  // Writes every output, and names each file on stderr. If a file cannot be written, the profile goes to the temporary
  // folder instead, so that the recording is not lost. Returns the first failure.
  Result<void> write(const Profile& profile);

  // The paths of the files that `write` created, including any in the temporary folder.
  [[nodiscard]] const std::vector<std::string>& written() const { return written_; }

 private:
  struct Output {
    std::string path;
    const Format* format;
    std::unique_ptr<platform::OutputFile> file;  // Null if it is yet to be prepared.
    bool is_announced = true;
  };

  Result<void> write_one(Output& output, const Profile& profile);

  std::vector<Output> outputs_;
  std::vector<std::string> written_;
};

}  // namespace pystack::cli
