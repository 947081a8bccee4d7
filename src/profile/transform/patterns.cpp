#include "profile/transform/patterns.h"

#include <algorithm>

#include "base/source_path.h"
#include "base/text.h"

namespace pystack {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool glob_matches(std::string_view pattern, std::string_view text) {
  std::size_t at = 0;
  std::size_t star = kNowhere;  // The last `*` seen, and the end of the text that it matches.
  std::size_t star_end = 0;
  for (std::size_t next = 0; next < text.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      star = at++;
      star_end = next;
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == text[next])) {
      ++at;
      ++next;
    } else if (star != kNowhere) {
      at = star + 1;
      next = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == kNowhere;
}

// Whether the pattern matches the text, or what follows one of its separators.
bool matches_end(const std::string& pattern, const std::string& text, std::string_view separator) {
  return glob_matches(pattern, text) || glob_matches("*" + std::string(separator) + pattern, text);
}

// The file's import path, so that `lib` or `python3*` do not match every library.
std::string module_path(const std::string& file) {
  std::string path = printable(with_slashes(import_path(file)));
  if (!path.starts_with("<frozen ") || !path.ends_with('>')) return path;
  path = path.substr(8, path.size() - 9);
  std::replace(path.begin(), path.end(), '.', '/');
  return path + ".py";
}

// The names that patterns are matched against, in their displayed form.
struct Names {
  explicit Names(const Function& function)
      : name(printable(function.name)),
        binary(printable(function.module)),
        file(printable(with_slashes(function.file))),
        module(module_path(function.file)),
        is_of_library(is_in_library(function.file)) {}

  std::string name;
  std::string binary;
  std::string file;
  std::string module;
  bool is_of_library;
};

bool matches_module(std::string pattern, const std::string& path, bool may_be_folder) {
  // A function pattern with a trailing wildcard would match most folders too.
  if (pattern.ends_with('*') && !pattern.ends_with(".*")) return false;
  std::replace(pattern.begin(), pattern.end(), '.', '/');
  return matches_end(pattern + ".py", path, "/") || (may_be_folder && matches_end(pattern + "/*", path, "/"));
}

bool matches_name(const std::string& pattern, const std::string& name) {
  return matches_end(pattern, name, ".") || matches_end(pattern, name, "::");
}

bool matches_name_in_module(const std::string& pattern, const Names& names) {
  for (std::size_t dot = pattern.find('.'); dot != kNowhere; dot = pattern.find('.', dot + 1)) {
    if (matches_name(pattern.substr(dot + 1), names.name) && matches_module(pattern.substr(0, dot), names.module, true))
      return true;
  }
  return false;
}

void mark_matches(const std::string& given, const std::vector<Names>& functions, std::vector<bool>& found) {
  const std::string pattern = printable(given);
  bool is_name = false;
  for (FunctionId id = 0; id < found.size(); ++id) {
    if (matches_name(pattern, functions[id].name)) found[id] = is_name = true;
  }
  const bool names_file = given.find_first_of("./\\<") != kNowhere;
  const std::string path_pattern = printable(with_slashes(given));
  for (FunctionId id = 0; id < found.size(); ++id) {
    const Names& names = functions[id];
    if (!names.binary.empty() && glob_matches(pattern, names.binary)) found[id] = true;
    if (found[id] || names.file.empty()) continue;
    // Only in a library do we know that a folder is a package, rather than the folder that holds the whole program.
    found[id] = (names_file && matches_end(path_pattern, names.file, "/")) ||
                matches_module(pattern, names.module, !is_name || names.is_of_library) ||
                (!is_name && matches_name_in_module(pattern, names));
  }
}

}  // namespace

std::vector<bool> matching_functions(const std::vector<std::string>& patterns, const StackTable& stacks) {
  std::vector<bool> found(stacks.function_count());
  if (patterns.empty()) return found;
  std::vector<Names> functions;
  functions.reserve(found.size());
  for (FunctionId id = 0; id < found.size(); ++id) functions.emplace_back(stacks.function(id));
  for (const std::string& pattern : patterns) mark_matches(pattern, functions, found);
  return found;
}

bool names_function(const std::string& pattern, const Function& function) {
  const Names names(function);
  return matches_name(printable(pattern), names.name) ||
         (!names.file.empty() && matches_name_in_module(printable(pattern), names));
}

bool matches_text(const std::string& pattern, std::string_view text) {
  return glob_matches(printable(pattern), printable(text));
}

bool matches_thread(const std::vector<std::string>& patterns, const ProfiledThread& thread) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return matches_text(pattern, thread.name) || (thread.tid != 0 && pattern == std::to_string(thread.tid));
  });
}

}  // namespace pystack
