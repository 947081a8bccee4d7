#include "profile/threads.h"

#include <fmt/format.h>

#include <charconv>
#include <map>
#include <tuple>

namespace pystack {
namespace {

std::string id_text(Pid id) { return id == 0 ? std::string() : std::to_string(id); }

Pid id_in(std::string_view text) {
  Pid id = 0;
  std::from_chars(text.data(), text.data() + text.size(), id);
  return id;
}

}  // namespace

TagSetId tags_for(TagTable& tags, const ProfiledThread& thread) {
  TagSetId id = tags.with(kNoTags, kPidTag, id_text(thread.pid));
  id = tags.with(id, kTidTag, id_text(thread.tid));
  id = tags.with(id, kMainThreadTag, thread.is_main ? "true" : "");
  return tags.with(id, kThreadNameTag, thread.name);
}

ProfiledThread thread_of(const TagTable& tags, TagSetId id) {
  return {id_in(tags.value_of(id, kPidTag)), id_in(tags.value_of(id, kTidTag)),
          std::string(tags.value_of(id, kThreadNameTag)), !tags.value_of(id, kMainThreadTag).empty()};
}

TagSetId thread_tags_in(const TagTable& tags, TagSetId id) {
  while (id != kNoTags && !is_thread_tag(tags.last_of(id).key)) id = tags.base_of(id);
  return id;
}

TagSetId with_tags_of(TagTable& tags, TagSetId base, TagSetId from, bool (*is_wanted)(std::string_view key)) {
  std::vector<Tag> wanted;  // Copies, since the table changes.
  for (const Tag* tag : tags.tags_of(from)) {
    if (is_wanted(tag->key)) wanted.push_back(*tag);
  }
  for (const Tag& tag : wanted) base = tags.with(base, tag.key, tag.value);
  return base;
}

std::string thread_text(const ProfiledThread& thread) {
  return thread.name.empty() ? fmt::format("thread {}", thread.tid)
                             : fmt::format("{} (thread {})", thread.name, thread.tid);
}

std::string thread_and_process_text(const ProfiledThread& thread, std::string_view otherwise) {
  return (thread.is_known() ? thread_text(thread) : std::string(otherwise)) +
         (thread.pid == 0 ? "" : fmt::format(" of process {}", thread.pid));
}

std::size_t count_values(const TagTable& tags, std::string_view key) {
  std::size_t count = 0;
  for (TagId id = 0; id < tags.tag_count(); ++id) {
    if (tags.tag(id).key == key && !tags.tag(id).value.empty()) ++count;
  }
  return count;
}

ThreadList::ThreadList(const Profile& profile) : index_of(profile.tags.set_count()) {
  std::vector<bool> has_samples(index_of.size());
  profile.for_each([&](SampleKey key, Tally /*tally*/) { has_samples[key.tags] = true; });
  std::map<std::tuple<Pid, Pid, std::string_view>, std::uint32_t> indexes;
  for (TagSetId id = 0; id < index_of.size(); ++id) {
    if (!has_samples[id]) continue;
    ProfiledThread thread = thread_of(profile.tags, id);
    const auto [entry, is_new] =
        indexes.try_emplace({thread.pid, thread.tid, profile.tags.value_of(id, kThreadNameTag)},
                            static_cast<std::uint32_t>(threads.size()));
    if (is_new) threads.push_back(std::move(thread));
    index_of[id] = entry->second;
  }
}

}  // namespace pystack
