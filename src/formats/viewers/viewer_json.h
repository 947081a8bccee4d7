#pragma once

#include <string>

#include "base/json_writer.h"
#include "base/text.h"
#include "profile/threads.h"

// What the writers of viewers.h share.
namespace pystack {

inline std::string title_of(const Profile& profile) {
  return profile.recording.subject.empty() ? "Python" : profile.recording.subject;
}

inline std::string name_of(const ProfiledThread& thread) {
  return thread.is_known() ? thread_text(thread) : thread.pid == 0 ? "all threads" : "other threads";
}

// Viewers tell threads apart by their ids alone, and Perfetto takes only 32 bits. A thread without an id, or with one
// that another had before it, gets one above those that a system gives.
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
