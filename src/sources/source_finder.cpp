#include "sources/source_finder.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/source_path.h"
#include "base/text.h"
#include "base/warning.h"
#include "dump/capture/source_lines.h"
#include "platform/platform.h"
#include "profile/excerpts.h"

namespace pystack {
namespace {

using Place = SourceFinder::Place;

// Limited, because each place holds a descriptor open.
constexpr std::size_t kMaxPlaces = 16;
constexpr std::size_t kMaxPathLength = 4096;
constexpr std::size_t kMaxFilesNamed = 3;
constexpr std::chrono::seconds kTimeForReport{10};
constexpr std::chrono::seconds kTimeForDump{2};

// The path itself, and in a checkout its suffixes too. A library's path keeps its package, so that a file of the user's
// with the same name is not shown in its place.
std::vector<std::string> paths_to_try(const Place& place, const std::string& path) {
  // A core does not record the working folder, so relative paths cannot be resolved.
  if (place.kind == Place::Kind::Core && !path.starts_with('/')) return {};
  std::vector<std::string> paths{path};
  if (place.kind != Place::Kind::Checkout) return paths;
  for (std::size_t slash = path.find_first_of("/\\", 1); slash != std::string::npos;
       slash = path.find_first_of("/\\", slash + 1)) {
    const std::string end = path.substr(slash);
    const std::string& longer = paths.back();
    if (is_in_standard_library(path) && !is_in_library(end)) break;
    if (is_in_package(path) && !is_in_package(longer)) break;
    paths.push_back(with_slashes(end));
  }
  return paths;
}

// One search for source text. It owns everything that it uses, since after a timeout it keeps running on its own
// thread.
struct Search {
  std::vector<Place> places;
  std::vector<SampledFile> wanted;
  std::shared_ptr<SourceTexts> texts;
  Sources found{};
  bool was_cut = false;

  using Text = std::shared_ptr<SourceTexts::Text>;

  // The first candidate in `place` that may be the text which the process loaded, or null. Sets `has_changed` if a
  // candidate is not.
  Text text_in(Place& place, const SampledFile& file, bool& has_changed) const {
    for (const std::string& path : paths_to_try(place, file.path)) {
      const std::optional<platform::SourceFiles::Found> opened = place.files.open(path);
      Text text = opened ? texts->read(place.files, *opened) : nullptr;
      if (!text) continue;
      if (texts->excerpt(*text, file) && !place.loads.may_predate(file.path, opened->written)) return text;
      has_changed = true;
    }
    return nullptr;
  }

  // Returns nullopt if there is no such source file, and an empty excerpt if it has changed. A profile does not
  // distinguish the files of different processes, so all of them must have the same text at that path.
  std::optional<Excerpt> find_excerpt(const SampledFile& file) {
    if (file.path.size() > kMaxPathLength) return std::nullopt;
    Text text;
    bool has_changed = false;
    for (Place& place : places) {
      Text next = text_in(place, file, has_changed);
      if (!next) continue;
      if (text && text->content() != next->content()) return std::nullopt;
      text = std::move(next);
      if (place.kind != Place::Kind::Checkout) continue;
      has_changed = false;
      break;
    }
    if (has_changed) return Excerpt();
    return text ? texts->excerpt(*text, file) : std::nullopt;
  }

  void run() {
    was_cut = wanted.size() > kMaxSourceFiles;
    wanted.resize(std::min(wanted.size(), kMaxSourceFiles));
    std::size_t room = kMaxSourceText;
    for (const SampledFile& file : wanted) {
      std::optional<Excerpt> excerpt = find_excerpt(file);
      if (!excerpt) continue;
      std::size_t size = 0;
      for (const auto& [line, text] : *excerpt) size += text.size() + 1;
      if (size > room) was_cut = true;
      if (size > room) continue;
      room -= size;
      found.emplace(file.path, std::move(*excerpt));
    }
  }

  // Says which files were left out, and why.
  [[nodiscard]] std::vector<std::string> warnings() const {
    std::vector<std::string> changed;
    for (const SampledFile& file : wanted) {
      if (const auto entry = found.find(file.path); entry != found.end() && entry->second.empty())
        changed.push_back(file.path);
    }
    std::vector<std::string> all;
    if (const std::size_t count = changed.size(); count > 0) {
      const std::string files = abridged_list(count, kMaxFilesNamed, [&](std::size_t index) { return changed[index]; });
      all.push_back(fmt::format("no source is shown of {}, which {} changed since {}", files,
                                count == 1 ? "has" : "have",
                                places[0].kind == Place::Kind::Checkout ? "the recording" : "the process started"));
    }
    if (was_cut) all.emplace_back("the output lacks the source text of some files, since there is too much");
    return all;
  }
};

// Returns false if it ran out of time.
bool add_sources(Search search, std::chrono::seconds limit, Sources& sources, std::vector<std::string>& warnings) {
  const auto job = std::make_shared<Search>(std::move(search));
  if (!platform::run_within(limit, [job] { job->run(); })) {
    warnings.push_back(fmt::format("no source is shown: the files were not read within {} s", limit.count()));
    return false;
  }
  for (std::string& warning : job->warnings()) warnings.push_back(std::move(warning));
  for (auto& [path, excerpt] : job->found) sources[path] = std::move(excerpt);
  return true;
}

ShortPaths shorten(const std::set<std::string>& paths, const std::vector<Place>& places) {
  std::map<std::string, bool> folders;
  const auto is_package = [&](const std::string& folder) {
    const auto [entry, is_new] = folders.try_emplace(folder);
    const auto has_it = [&](const Place& place) { return place.files.open(folder + "__init__.py").has_value(); };
    if (is_new) entry->second = folder.size() <= kMaxPathLength && std::any_of(places.begin(), places.end(), has_it);
    return entry->second;
  };
  ShortPaths found;
  for (const std::string& path : paths) {
    std::size_t start = path.size() - base_name(path).size();
    while (start > 1 && is_package(path.substr(0, start)))
      start -= base_name(std::string_view(path).substr(0, start - 1)).size() + 1;
    found[path] = path.substr(start);
  }
  return found;
}

}  // namespace

void SourceFinder::watch(Pid pid) {
  std::optional<platform::SourceFiles> files = platform::source_files_of(pid);
  if (!files) return;
  auto place = std::find_if(places_.begin(), places_.end(),
                            [&](const Place& next) { return next.files.identity == files->identity; });
  if (place == places_.end() && places_.size() >= kMaxPlaces) return;
  if (place == places_.end()) place = places_.insert(place, {*files});
  place->loads.add(files->starts);
}

// A core does not record when its process started, only that it was before the core was written. Files under a sysroot
// are copies, so their modification times are meaningless.
void SourceFinder::watch(const CoreOptions& core, const std::optional<Account>& account) {
  Result<platform::SourceFiles> files =
      platform::source_files_under(core.sysroot.empty() ? "/" : core.sysroot, account);
  if (!files) return;
  places_.push_back({std::move(*files), Place::Kind::Core});
  std::error_code error;
  const auto age = std::filesystem::file_time_type::clock::now() - std::filesystem::last_write_time(core.path, error);
  if (error || !core.sysroot.empty()) return;
  const LoadTimes::Start start{0,
                               std::chrono::system_clock::now() - std::chrono::round<std::chrono::milliseconds>(age)};
  places_.back().loads.add({&start, 1});
}

Result<void> SourceFinder::search(const std::string& folder) {
  TRY_SET(platform::SourceFiles files, platform::source_files_under(folder));
  places_.push_back({std::move(files), Place::Kind::Checkout});
  return {};
}

void SourceFinder::fill(Profile& profile, Secrets secrets) const {
  if (places_.empty()) return;
  std::vector<SampledFile> wanted = sampled_files(profile);
  std::erase_if(wanted, [&](const SampledFile& file) {
    const auto known = profile.sources.find(file.path);
    return known != profile.sources.end() && !known->second.empty();
  });
  std::vector<std::string> warnings;
  add_sources({places_, std::move(wanted), std::make_shared<SourceTexts>(secrets, kSourceContext)}, kTimeForReport,
              profile.sources, warnings);
  for (const std::string& warning : warnings) warn(printable(warning) + '.');
}

ShortPaths SourceFinder::short_paths(std::set<std::string> paths) const {
  ShortPaths whole;
  for (const std::string& path : paths) whole[path] = path;
  const auto found = std::make_shared<ShortPaths>();
  const auto job = [found, paths = std::move(paths), places = places_] { *found = shorten(paths, places); };
  return std::move(platform::run_within(kTimeForDump, job) ? *found : whole);
}

bool SourceFinder::fill(Dump& dump, std::shared_ptr<SourceTexts> texts) const {
  return add_sources({places_, sampled_files(dump), std::move(texts)}, kTimeForDump, dump.sources, dump.warnings);
}

}  // namespace pystack
