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

}  // namespace

std::vector<SampledFile> sampled_files(const Profile& profile) {
  const StackTable& stacks = profile.stacks;
  const std::vector<std::uint64_t> totals = profile.total_counts();
  std::vector<std::uint64_t> heat_of_frame(stacks.frame_count());
  for (StackId id = 1; id < stacks.stack_count(); ++id) {
    std::uint64_t& heat = heat_of_frame[stacks.innermost(id)];
    heat = std::max(heat, totals[id]);
  }

  struct Entry {
    std::set<int> lines;
    std::uint64_t heat = 0;
    bool is_users = false;
  };
  std::map<std::string_view, Entry> entries;
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    const Frame& frame = stacks.frame(id);
    const Function& function = stacks.function(frame.function);
    if (heat_of_frame[id] == 0 || frame.line <= 0 || !may_be_source(function.file)) continue;
    Entry& entry = entries[function.file];
    entry.lines.insert(frame.line);
    // A module's first line says nothing about where its time goes.
    if (function.first_line > 0 && function.name != "<module>") entry.lines.insert(function.first_line);
    entry.heat += heat_of_frame[id];
    entry.is_users = function.kind == FrameKind::Python && !is_in_library(function.file);
  }

  std::vector<SampledFile> files;
  files.reserve(entries.size());
  for (auto& [path, entry] : entries) files.push_back({std::string(path), std::move(entry.lines)});
  const auto rank = [&](const SampledFile& file) {
    const Entry& entry = entries.at(file.path);
    return std::pair(entry.is_users, entry.heat);
  };
  std::stable_sort(files.begin(), files.end(), [&](const auto& a, const auto& b) { return rank(a) > rank(b); });
  return files;
}

bool may_be_source(std::string_view path) {
  // A name in angle brackets, such as `<string>`, is no file's.
  if (path.empty() || path.starts_with('<')) return false;
  const std::string_view extension = extension_of(path);
  return extension.empty() || std::find(kExtensions.begin(), kExtensions.end(), extension) != kExtensions.end();
}

bool is_source(std::string_view path, std::string_view content) {
  if (!may_be_source(path) || content.find('\0') != std::string_view::npos) return false;
  if (!extension_of(path).empty()) return true;
  const std::string_view first = take_source_line(content);
  return first.starts_with("#!") && first.find("python") != std::string_view::npos;
}

Excerpt excerpt_of(std::string_view content, const std::set<int>& lines) {
  content = without_byte_order_mark(content);
  Excerpt excerpt;
  auto nearest = lines.begin();
  for (int number = 1; nearest != lines.end() && !content.empty(); ++number) {
    const std::string_view line = take_source_line(content);
    while (nearest != lines.end() && number - kSourceContext > *nearest) ++nearest;
    if (nearest != lines.end() && number + kSourceContext >= *nearest)
      excerpt.emplace(number, cut_to(line, kMaxSourceLineLength));
  }
  return !lines.empty() && excerpt.contains(*lines.rbegin()) ? excerpt : Excerpt();
}

Sources excerpts_for(const Profile& profile, const Sources& at_hand) {
  Sources sources;
  if (at_hand.empty()) return sources;
  for (const SampledFile& file : sampled_files(profile)) {
    const auto found = at_hand.find(file.path);
    if (found == at_hand.end()) continue;
    for (const auto& line : found->second) {
      const auto nearest = file.lines.lower_bound(line.first - kSourceContext);
      if (nearest != file.lines.end() && *nearest - kSourceContext <= line.first) sources[file.path].insert(line);
    }
  }
  return sources;
}

}  // namespace pystack
