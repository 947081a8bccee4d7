#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "profile/profile.h"

// Which source text a report or a dump shows. File names come from the target, so only little is taken, and only from
// source.
namespace pystack {

constexpr std::size_t kMaxSourceFiles = 2000;
constexpr std::size_t kMaxSourceFileSize = 4 << 20;
constexpr std::size_t kMaxSourceText = 1 << 20;  // Of all excerpts together.
constexpr std::size_t kMaxSourceLineLength = 240;
constexpr int kSourceContext = 5;  // Lines on either side of a sampled one.

struct SampledFile {
  std::string path;
  std::set<int> lines;                        // Those that were sampled, and the first of their functions.
  std::map<int, std::string> functions = {};  // The names of those that are Python's, by their first line.
};

// The files of sampled frames: the user's own first, and among equals the hottest.
std::vector<SampledFile> sampled_files(const Profile& profile);

// Whether a file with this name may be source. One without an extension may be a script.
bool may_be_source(std::string_view path);

// Whether it is: text, with the extension of a programming language or the `#!` line of Python.
bool is_source(std::string_view path, std::string_view content);

// Whether the text cannot be what was loaded: it lacks a line, or a function does not begin where it did.
bool contradicts(std::string_view content, const SampledFile& file);

// Those lines, and `context` more on either side.
Excerpt excerpt_of(std::string_view content, const std::set<int>& lines, int context);

// Of text that is at hand, no more than would be read for this profile.
Sources excerpts_for(const Profile& profile, const Sources& at_hand);

}  // namespace pystack
