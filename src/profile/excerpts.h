#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "profile/profile.h"

// Selects the source text that a report or a dump shows. File names come from the untrusted target, so we take only
// short excerpts, and only from source files.
namespace pystack {

constexpr std::size_t kMaxSourceFiles = 2000;
constexpr std::size_t kMaxSourceFileSize = 4 << 20;
constexpr std::size_t kMaxSourceText = 1 << 20;  // For all excerpts together.
constexpr std::size_t kMaxSourceLineLength = 240;
constexpr int kSourceContext = 5;  // Lines on either side of a sampled one.

struct SampledFile {
  std::string path;
  std::set<int> lines;                        // The sampled lines, and the first lines of their functions.
  std::map<int, std::string> functions = {};  // Names of the Python functions, keyed by first line.
};

// The files of sampled frames: the user's own first, and among equals the hottest.
std::vector<SampledFile> sampled_files(const Profile& profile);

// Whether a file with this name may be source. One without an extension may be a script.
bool may_be_source(std::string_view path);

// Whether the file is source: text that has a programming language's extension or a Python `#!` line.
bool is_source(std::string_view path, std::string_view content);

// Whether `content` cannot be the text that the target loaded: a sampled line is missing, or a function starts at a
// different line.
bool contradicts(std::string_view content, const SampledFile& file);

// Extracts `lines`, and `context` more lines on either side of each. A line that declares the encoding comes too: the
// text stays in that encoding, and the report decodes it.
Excerpt excerpt_of(std::string_view content, const std::set<int>& lines, int context);

// Null if `sources` lack the file.
const Excerpt* excerpt_in(const Sources& sources, const std::string& file);

// Without the blanks around it. Empty if it is not known.
std::string_view text_of_line(const Excerpt* excerpt, int number);

// Trims the already loaded sources in `at_hand` to the excerpts that this profile needs.
Sources excerpts_for(const Profile& profile, const Sources& at_hand);

}  // namespace pystack
