#include "base/source_path.h"

namespace pystack {
namespace {

// Whether the path has a folder such as `lib/python3.12`, `lib64/python3.13t` or `lib/python311.zip`.
bool in_python_library(std::string_view file) {
  const auto under = [&](std::string_view folder) {
    const std::size_t found = file.rfind(folder);
    if (found == std::string_view::npos) return false;
    const std::string_view rest = file.substr(found + folder.size());
    const std::size_t version_size = rest.find_first_not_of("0123456789.");
    if (version_size == 0 || version_size == std::string_view::npos) return false;
    const std::string_view tail = rest.substr(version_size);
    return tail.starts_with('/') || tail.starts_with("t/") || tail.starts_with("zip/");
  };
  return under("/lib/python3") || under("/lib64/python3");
}

}  // namespace

bool is_in_package(std::string_view file) {
  return file.find("/site-packages/") != std::string_view::npos ||
         file.find("/dist-packages/") != std::string_view::npos;
}

bool is_in_standard_library(std::string_view file) {
  return file.starts_with("<frozen ") || (in_python_library(file) && !is_in_package(file));
}

bool is_file(std::string_view file, std::string_view ending) {
  return file.ends_with(ending) && (file.size() == ending.size() || file[file.size() - ending.size() - 1] == '/');
}

}  // namespace pystack
