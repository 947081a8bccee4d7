#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "profile/profile.h"

// A sample's process and thread are stored as its first tags. These helpers serve the outputs that treat threads
// specially.
namespace pystack {

constexpr std::string_view kPidTag = "pid";
constexpr std::string_view kTidTag = "tid";
constexpr std::string_view kMainThreadTag = "main_thread";  // "true", or absent.
constexpr std::string_view kThreadNameTag = "thread";

constexpr bool is_thread_tag(std::string_view key) {
  return key == kPidTag || key == kTidTag || key == kMainThreadTag || key == kThreadNameTag;
}

// Unknown fields are zero or empty.
struct ProfiledThread {
  Pid pid = 0;
  Pid tid = 0;
  std::string name{};
  bool is_main = false;

  [[nodiscard]] bool is_known() const { return tid != 0 || !name.empty(); }
};

TagSetId tags_for(TagTable& tags, const ProfiledThread& thread);
ProfiledThread thread_of(const TagTable& tags, TagSetId id);

// The set that has only the first tags of that one: those of its process and thread.
TagSetId thread_tags_in(const TagTable& tags, TagSetId id);

// `base` with those tags of the set `from` whose key `is_wanted`.
TagSetId with_tags_of(TagTable& tags, TagSetId base, TagSetId from, bool (*is_wanted)(std::string_view key));

// "MainThread (thread 4242)", or "thread 4242". It is not escaped.
std::string thread_text(const ProfiledThread& thread);

// Like `thread_text`, with " of process 4242" appended. Returns `otherwise` for an unknown thread.
std::string thread_and_process_text(const ProfiledThread& thread, std::string_view otherwise);

// How many different values the table has for that key.
std::size_t count_values(const TagTable& tags, std::string_view key);

// The threads that have samples, in the order in which they were first seen.
struct ThreadList {
  explicit ThreadList(const Profile& profile);

  std::vector<ProfiledThread> threads;
  std::vector<std::uint32_t> index_of;  // Maps a TagSetId to an index in `threads`.
};

}  // namespace pystack
