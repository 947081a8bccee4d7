#include "base/source_path.h"

#include <algorithm>
#include <array>

#include "base/library_names.h"

namespace pystack {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool is_separator(char letter) { return letter == '/' || letter == '\\'; }

// What follows the last folder of this name. Empty if there is none.
std::string_view after_folder(std::string_view file, std::string_view folder) {
  for (std::size_t at = file.rfind(folder); at != kNowhere && at > 0; at = file.rfind(folder, at - 1)) {
    const std::size_t end = at + folder.size();
    if (is_separator(file[at - 1]) && end < file.size() && is_separator(file[end])) return file.substr(end + 1);
  }
  return {};
}

std::string_view after_packages(std::string_view file) {
  const std::string_view site = after_folder(file, "site-packages");
  const std::string_view dist = after_folder(file, "dist-packages");
  return site.empty() || (!dist.empty() && dist.size() < site.size()) ? dist : site;
}

// The rest of the path after a folder whose name is `start` plus a version, as in `python3.12`, `python3.13t` or
// `python311.zip`. Empty if there is no such folder.
std::string_view after_version(std::string_view file, std::string_view start) {
  const std::size_t found = file.rfind(start);
  if (found == kNowhere) return {};
  std::string_view rest = file.substr(found + start.size());
  const std::size_t version_size = rest.find_first_not_of("0123456789.");
  if (version_size == 0 || version_size == kNowhere) return {};
  rest.remove_prefix(version_size);
  rest.remove_prefix(rest.starts_with("zip") ? 3 : rest.starts_with('t') ? 1 : 0);
  return rest.starts_with(start[0]) ? rest.substr(1) : std::string_view();
}

std::string_view after_standard_library(std::string_view file) {
  for (const std::string_view start : {"/lib/python3", "/lib64/python3"}) {
    if (const std::string_view rest = after_version(file, start); !rest.empty()) return rest;
  }
  if (const std::size_t found = file.rfind("\\Lib\\"); found != kNowhere) return file.substr(found + 5);
  // Up to 3.10, Windows paths spell the folder `lib`, which many projects have too. So that folder counts only directly
  // under `Python3N`, or before a name from the standard library.
  const std::string_view rest = after_version(file, "\\Python3");
  if (rest.starts_with("lib\\")) return rest.substr(4);
  const std::size_t found = file.rfind("\\lib\\");
  const std::string_view inside = found == kNowhere ? std::string_view() : file.substr(found + 5);
  const std::string_view name = inside.substr(0, inside.find_first_of("\\."));
  return is_standard_module(name) || is_standard_package(name) ? inside : std::string_view();
}

// The first folder of a short path. Empty for any other path.
std::string_view top_package(std::string_view file) {
  const std::size_t end = file.find_first_of("/\\");
  return is_short_path(file) && end != kNowhere ? file.substr(0, end) : std::string_view();
}

}  // namespace

bool is_short_path(std::string_view file) {
  return !file.empty() && file.find_first_of("/\\.<") != 0 && file.substr(1, 1) != ":";
}

bool is_in_package(std::string_view file) {
  return !after_packages(file).empty() || is_well_known_package(top_package(file));
}

bool is_in_standard_library(std::string_view file) {
  if (file.starts_with("<frozen ")) return true;
  const bool is_named_so =
      is_standard_package(top_package(file)) ||
      (file.ends_with(".py") && base_name(file) == file && is_standard_module(file.substr(0, file.size() - 3)));
  return (is_named_so || !after_standard_library(file).empty()) && !is_in_package(file);
}

bool is_launcher_or_generated(std::string_view file) {
  if (file.starts_with('<')) {
    const auto is_typed = [&](std::string_view start) { return file.starts_with(start); };
    constexpr std::array<std::string_view, 5> kTyped{"<string>", "<stdin", "<python-input", "<ipython-input",
                                                     "<console>"};
    return std::none_of(kTyped.begin(), kTyped.end(), is_typed);
  }
  // On Windows, a launcher is an archive that holds a `__main__.py`.
  if (file.ends_with(".exe\\__main__.py")) return true;
  const std::string_view name = base_name(file);
  return !name.ends_with(".py") && !name.empty() && after_folder(file, "bin") == name;
}

bool is_file(std::string_view file, std::string_view ending) {
  if (file.size() < ending.size()) return false;
  const std::size_t start = file.size() - ending.size();
  return (start == 0 || is_separator(file[start - 1])) &&
         std::equal(ending.begin(), ending.end(), file.substr(start).begin(),
                    [](char a, char b) { return a == b || (is_separator(a) && is_separator(b)); });
}

bool is_in_folder(std::string_view file, std::string_view folder) { return !after_folder(file, folder).empty(); }

std::string_view base_name(std::string_view file) {
  return file.substr(file.find_last_of(file.starts_with('/') ? "/" : "/\\") + 1);
}

std::string_view import_path(std::string_view file) {
  if (const std::string_view rest = after_packages(file); !rest.empty()) return rest;
  const std::string_view rest = after_standard_library(file);
  return rest.empty() ? file : rest;
}

std::string with_slashes(std::string_view file) {
  std::string path(file);
  std::replace(path.begin(), path.end(), '\\', '/');
  return path;
}

}  // namespace pystack
