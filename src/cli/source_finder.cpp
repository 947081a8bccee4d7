#include "cli/source_finder.h"

#include <algorithm>

#include "base/source_path.h"
#include "base/source_text.h"
#include "cli/exit_status.h"
#include "platform/platform.h"
#include "profile/excerpts.h"

namespace pystack::cli {
namespace {

using Place = SourceFinder::Place;

// Each holds a descriptor.
constexpr std::size_t kMaxPlaces = 16;
constexpr std::size_t kMaxPathLength = 4096;
constexpr Duration kTimeLimit = std::chrono::seconds(10);

// The path, and in a checkout its ends too. A library's keeps its package, lest a namesake of the user's stand in.
std::vector<std::string> paths_to_try(const Place& place, const std::string& path) {
  std::vector<std::string> paths{path};
  if (!place.is_checkout) return paths;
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

Excerpt find_excerpt(const std::vector<Place>& places, const SampledFile& wanted) {
  if (wanted.path.size() > kMaxPathLength) return {};
  for (const Place& place : places) {
    for (const std::string& path : paths_to_try(place, wanted.path)) {
      const std::optional<platform::SourceFiles::Found> found = place.files.open(path);
      if (!found || !may_be_source(found->real_path)) continue;
      const std::string content = read_up_to(found->file.get(), kMaxSourceFileSize + 1);
      if (content.size() > kMaxSourceFileSize) continue;
      Excerpt excerpt = is_source(found->real_path, content) ? excerpt_of(content, wanted.lines) : Excerpt();
      if (!excerpt.empty()) return excerpt;
    }
  }
  return {};
}

struct Search {
  std::vector<Place> places;
  std::vector<SampledFile> wanted;
  Sources found{};
  bool was_cut = false;

  void run() {
    was_cut = wanted.size() > kMaxSourceFiles;
    wanted.resize(std::min(wanted.size(), kMaxSourceFiles));
    std::size_t room = kMaxSourceText;
    for (const SampledFile& file : wanted) {
      Excerpt excerpt = find_excerpt(places, file);
      std::size_t size = 0;
      for (const auto& [line, text] : excerpt) size += text.size() + 1;
      if (size > room) was_cut = true;
      if (size == 0 || size > room) continue;
      room -= size;
      found.emplace(file.path, std::move(excerpt));
    }
  }
};

}  // namespace

void SourceFinder::watch(Pid pid) {
  if (places_.size() >= kMaxPlaces) return;
  std::optional<platform::SourceFiles> files = platform::source_files_of(pid);
  const auto is_same = [&](const Place& place) { return place.files.identity == files->identity; };
  if (files && std::none_of(places_.begin(), places_.end(), is_same)) places_.push_back({std::move(*files), false});
}

Result<void> SourceFinder::search(const std::string& folder) {
  TRY_SET(platform::SourceFiles files, platform::source_files_under(folder));
  places_.push_back({std::move(files), true});
  return {};
}

void SourceFinder::fill(Profile& profile) const {
  if (places_.empty()) return;
  const auto job = std::make_shared<Search>(Search{places_, sampled_files(profile)});
  std::erase_if(job->wanted, [&](const SampledFile& file) { return profile.sources.contains(file.path); });
  if (!platform::run_within(kTimeLimit, [job] { job->run(); })) {
    warn("the report has no source text: the file system did not answer in time. --no-source does not wait for it.");
    return;
  }
  if (job->was_cut) warn("the report lacks the source text of the least sampled files, since there is too much.");
  profile.sources.merge(job->found);
}

}  // namespace pystack::cli
