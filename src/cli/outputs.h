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
  // Refuses, before anything is sampled, what could not be written.
  static Result<Outputs> prepare(const std::vector<std::string>& paths, const std::string& format_name);

  // The same formats under other names. What is wrong with one of those shows when it is written.
  [[nodiscard]] Outputs renamed(const std::vector<std::string>& paths) const;

  // Those that a later write can replace, since a stream takes only one profile. If there is none, a new file.
  [[nodiscard]] Outputs rewritable() const;

  // Whether the recording must tell threads apart and keep a timeline.
  [[nodiscard]] bool want_threads_and_times() const;

  [[nodiscard]] bool want_sources() const;

  // Those that were given, or the one that was made up.
  [[nodiscard]] std::vector<std::string> paths() const;

  // Writes all that it can and says so on stderr. What fails goes to the folder for temporary files instead, so that
  // the recording is not lost. Gives the first failure.
  Result<void> write(const Profile& profile);

  // The files that `write` made, wherever they went.
  [[nodiscard]] const std::vector<std::string>& written() const { return written_; }

 private:
  struct Output {
    std::string path;
    const Format* format;
    std::unique_ptr<platform::OutputFile> file;  // Null if it is yet to be prepared.
  };

  Result<void> write_one(Output& output, const Profile& profile);

  std::vector<Output> outputs_;
  std::vector<std::string> written_;
};

}  // namespace pystack::cli
