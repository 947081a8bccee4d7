#include "profile/excerpts.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/source_path.h"
#include "base/source_text.h"

namespace pystack {
namespace {

constexpr std::array<std::string_view, 22> kExtensions{".py", ".pyw", ".pyx", ".pxd", ".pxi", ".wsgi", ".c",   ".h",
                                                       ".cc", ".hh",  ".cpp", ".hpp", ".cxx", ".hxx",  ".tcc", ".cu",
                                                       ".rs", ".go",  ".zig", ".f",   ".f90", ".S"};

std::string_view extension_of(std::string_view path) {
  const std::string_view name = base_name(path);
  return name.substr(std::min(name.rfind('.'), name.size()));
}

// IPython's name for the code of a cell. Our Python package saves a cell's text in a file of that name.
bool is_cell(std::string_view path) { return base_name(path).starts_with("<ipython-input-"); }

// The name in a `def` or `class` statement. Empty for any other line.
std::string_view name_defined_in(std::string_view line) {
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
  for (const std::string_view keyword : {"def ", "async def ", "class "}) {
    if (!line.starts_with(keyword)) continue;
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ', keyword.size())));
    return line.substr(0, line.find_first_of(" ([:"));
  }
  return {};
}

// As in PEP 263.
bool declares_encoding(int number, std::string_view line) {
  return number <= 2 && line.find("coding", line.find('#')) != std::string_view::npos;
}

}  // namespace

std::vector<SampledFile> sampled_files(const Profile& profile) {
  const StackTable& stacks = profile.stacks;
  const std::vector<Tally> totals = profile.total_tallies();
  std::vector<Weight> heat_of_frame(stacks.frame_count());
  for (StackId id = 1; id < stacks.stack_count(); ++id) {
    Weight& heat = heat_of_frame[stacks.innermost(id)];
    heat = std::max(heat, totals[id].weight);
  }

  struct Entry {
    SampledFile file;
    Weight heat = 0;
    bool is_users = false;
  };
  std::map<std::string_view, Entry> entries;
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    const Frame& frame = stacks.frame(id);
    const Function& function = stacks.function(frame.function);
    if (heat_of_frame[id] == 0 || frame.line <= 0 || !may_be_source(function.file)) continue;
    Entry& entry = entries[function.file];
    entry.file.lines.insert(frame.line);
    // A module's first line says nothing about where its time goes.
    if (function.first_line > 0 && function.name != "<module>") entry.file.lines.insert(function.first_line);
    if (function.kind == FrameKind::Python) entry.file.functions[function.first_line] = function.name;
    entry.heat += heat_of_frame[id];
    entry.is_users = function.kind == FrameKind::Python && !is_in_library(function.file);
  }

  std::vector<SampledFile> files;
  files.reserve(entries.size());
  for (auto& [path, entry] : entries) {
    entry.file.path = path;
    files.push_back(std::move(entry.file));
  }
  const auto rank = [&](const SampledFile& file) {
    const Entry& entry = entries.at(file.path);
    return std::pair(entry.is_users, entry.heat);
  };
  std::stable_sort(files.begin(), files.end(), [&](const auto& a, const auto& b) { return rank(a) > rank(b); });
  return files;
}

bool may_be_source(std::string_view path) {
  // A name in angle brackets, such as `<string>`, does not refer to a file.
  if (path.empty() || path.starts_with('<')) return is_cell(path);
  const std::string_view extension = extension_of(path);
  return extension.empty() || std::find(kExtensions.begin(), kExtensions.end(), extension) != kExtensions.end();
}

bool is_source(std::string_view path, std::string_view content) {
  if (!may_be_source(path) || content.find('\0') != std::string_view::npos) return false;
  if (!extension_of(path).empty() || is_cell(path)) return true;
  const std::string_view first = take_source_line(content);
  return first.starts_with("#!") && first.find("python") != std::string_view::npos;
}

// Code-rewriting tools invent function names and first lines. So a function is no evidence of a change if its name is
// nowhere in the text and no other function is defined at its first line.
bool contradicts(std::string_view content, const SampledFile& file) {
  content = without_byte_order_mark(content);
  std::set<std::string_view> names;
  std::map<int, std::string_view> defined_at;  // A function begins at its first decorator.
  int number = 0;
  for (std::vector<int> starts; !content.empty();) {
    const std::string_view line = take_source_line(content);
    const std::string_view name = name_defined_in(line);
    ++number;
    if (!name.empty() || line.substr(std::min(line.size(), line.find_first_not_of(" \t"))).starts_with('@'))
      starts.push_back(number);
    if (name.empty()) continue;
    names.insert(name);
    for (const int start : std::exchange(starts, {})) defined_at[start] = name;
  }
  if (!file.lines.empty() && *file.lines.rbegin() > number) return true;
  return std::any_of(file.functions.begin(), file.functions.end(), [&](const auto& function) {
    const std::string_view name = std::string_view(function.second).substr(function.second.rfind('.') + 1);
    const bool is_ascii = std::all_of(name.begin(), name.end(), [](char next) { return (next & 0x80) == 0; });
    if (function.first <= 0 || !is_ascii || name.starts_with('<') || name.starts_with("__annotate")) return false;
    const auto found = defined_at.find(function.first);
    return found != defined_at.end() ? name.find(found->second) == std::string_view::npos : names.contains(name);
  });
}

Excerpt excerpt_of(std::string_view content, const std::set<int>& lines, int context) {
  content = without_byte_order_mark(content);
  Excerpt excerpt;
  auto nearest = lines.begin();
  for (int number = 1; nearest != lines.end() && !content.empty(); ++number) {
    const std::string_view line = take_source_line(content);
    while (nearest != lines.end() && number - context > *nearest) ++nearest;
    if ((nearest != lines.end() && number + context >= *nearest) || declares_encoding(number, line))
      excerpt.emplace(number, cut_to(line, kMaxSourceLineLength));
  }
  return excerpt;
}

const Excerpt* excerpt_in(const Sources& sources, const std::string& file) {
  const auto found = sources.find(file);
  return found == sources.end() ? nullptr : &found->second;
}

std::string_view text_of_line(const Excerpt* excerpt, int number) {
  if (excerpt == nullptr || !excerpt->contains(number)) return {};
  constexpr std::string_view kBlanks = " \t\f";
  std::string_view line = excerpt->at(number);
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(kBlanks)));
  return line.substr(0, line.find_last_not_of(kBlanks) + 1);
}

Sources excerpts_for(const Profile& profile, const Sources& at_hand) {
  Sources sources;
  if (at_hand.empty()) return sources;
  for (const SampledFile& file : sampled_files(profile)) {
    const auto found = at_hand.find(file.path);
    if (found == at_hand.end()) continue;
    if (found->second.empty()) sources.insert(*found);
    for (const auto& line : found->second) {
      const auto nearest = file.lines.lower_bound(line.first - kSourceContext);
      const bool is_near = nearest != file.lines.end() && *nearest - kSourceContext <= line.first;
      if (is_near || declares_encoding(line.first, line.second)) sources[file.path].insert(line);
    }
  }
  return sources;
}

}  // namespace pystack
