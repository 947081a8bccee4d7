#include "cli/commands/period_names.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "formats/formats.h"

namespace pystack::cli {
namespace {

// A format's extension may have two parts, as in ".pb.gz".
std::size_t size_of_extension(const std::string& path) {
  const Format* format = format_for_path(path);
  if (format != nullptr && path.ends_with(extension_of(*format))) return extension_of(*format).size();
  return std::filesystem::path(path).extension().string().size();
}

bool is_taken(const std::string& path) {
  std::error_code ignored;
  return exists(std::filesystem::symlink_status(path, ignored));
}

}  // namespace

std::vector<std::string> PeriodNames::next(std::chrono::system_clock::time_point start) {
  for (;;) {
    const std::string stamp =
        fmt::format("-{:%Y%m%dT%H%M%S}Z-{:06}", fmt::gmtime(std::chrono::system_clock::to_time_t(start)), ++count_);
    std::vector<std::string> paths = outputs_;
    for (std::string& path : paths) path.insert(path.size() - size_of_extension(path), stamp);
    if (std::none_of(paths.begin(), paths.end(), is_taken)) return paths;
  }
}

}  // namespace pystack::cli
