#pragma once

#include <string>

#include "base/json_writer.h"
#include "base/text.h"
#include "profile/threads.h"

// Helpers shared by the writers declared in viewers.h.
namespace pystack {

inline std::string title_of(const Profile& profile) {
  return profile.recording.subject.empty() ? "Python" : profile.recording.subject;
}

inline std::string name_of(const ProfiledThread& thread) {
  return thread.is_known() ? thread_text(thread) : thread.pid == 0 ? "all threads" : "other threads";
}

// Viewers identify threads by id alone, and Perfetto accepts only 32 bits. A thread with no id, or with an id that is
// already taken, gets a synthetic one above the range that operating systems use.
class ViewerIds {
 public:
  std::uint32_t unique(Pid tid) {
    auto id = static_cast<std::uint32_t>(tid <= INT32_MAX ? tid : 0);
    while (id == 0 || !taken_.try_emplace(id).second) id = next_++;
    return id;
  }

 private:
  IntegerMap<bool> taken_;
  std::uint32_t next_ = 100'000'000;
};

}  // namespace pystack
