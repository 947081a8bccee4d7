// The first tags of a sample: `pid`, `tid`, `main_thread`, and `thread`, which is the thread's name.
#include <algorithm>

#include "profile/threads.h"
#include "record/tags/tag_reader.h"
#include "target/budget.h"
#include "target/native_view.h"

namespace pystack {
namespace {

// A thread enters itself in `threading._active` only after it has begun to run Python.
constexpr int kReadsForNewThread = 3;
constexpr Duration kRereadingPeriod = std::chrono::milliseconds(250);

std::uint64_t key_of(Pid tid, const python::Thread* thread) {
  return tid != 0 || thread == nullptr ? static_cast<std::uint64_t>(tid) : thread->state().ident;
}

class ThreadTags final : public TagReader {
 public:
  ThreadTags(const PythonProcess& process, TagTable& tags) : process_(process), tags_(tags) {}

  void add_tags(std::span<Sample> samples) override {
    for (Sample& sample : samples) sample.tags = tags_of(sample.subject);
  }

  // Reads the names if a thread is new, and now and then in case one was renamed.
  void after_tick(const Clock& clock, Instant now, bool has_slept) override {
    may_have_changed_ = may_have_changed_ || !has_slept;
    if (!may_have_changed_ || (reads_wanted_ == 0 && now < next_rereading_)) return;
    budget_.run_if_due(clock, now, [&] {
      read_names();
      may_have_changed_ = false;
      reads_wanted_ = std::max(reads_wanted_ - 1, 0);
      next_rereading_ = now + kRereadingPeriod;
    });
  }

 private:
  struct Entry {
    TagSetId tags = kNoTags;
    TagId name = 0;
    std::uint64_t ident = 0;  // As `threading.get_ident()`.
  };

  TagSetId tags_of(const Subject& subject) {
    const std::uint64_t ident = subject.thread != nullptr ? subject.thread->state().ident : 0;
    Entry& entry = entries_[key_of(subject.tid, subject.thread)];
    if (entry.tags != kNoTags && (ident == 0 || ident == entry.ident)) return entry.tags;
    // A thread that was seen before it entered Python keeps its tags. With another ident, it is a new thread whose id
    // the system has used before.
    if (entry.tags == kNoTags || entry.ident != 0) entry = new_entry(subject);
    entry.ident = ident;
    if (ident != 0) reads_wanted_ = kReadsForNewThread;
    return entry.tags;
  }

  Entry new_entry(const Subject& subject) {
    Target& target = process_.target();
    const bool is_main = subject.tid != 0 && subject.tid == target.main_thread();
    const TagId name = tags_.add_pending(kThreadNameTag);
    if (subject.kind == Subject::Kind::NativeThread && subject.thread == nullptr) {
      tags_.set_value(name, target.native_view()->name_of(subject.tid));
    }
    return {tags_.with(tags_for(tags_, {target.pid(), subject.tid, {}, is_main}), name), name};
  }

  void read_names() {
    // The oldest interpreter comes last, so that its name for a thread that is in several stands.
    for (const auto& interpreter : process_.runtime().interpreters()) {
      const IntegerMap<std::string> names = process_.thread_names(*interpreter);
      for (const python::Interpreter::Member& member : interpreter->members()) {
        const auto entry = entries_.find(key_of(member.thread->tid().value_or(0), member.thread.get()));
        const auto name = names.find(member.thread->state().ident);
        if (entry != entries_.end() && name != names.end()) tags_.set_value(entry->second.name, name->second);
      }
    }
  }

  const PythonProcess& process_;
  TagTable& tags_;
  IntegerMap<Entry> entries_;  // By the thread's id, or its ident if that is not known.
  int reads_wanted_ = 0;
  bool may_have_changed_ = true;
  Instant next_rereading_;
  Budget budget_{25, Duration(0)};
};

}  // namespace

std::unique_ptr<TagReader> thread_tags(const TagContext& context) {
  if (!context.options.tells_threads_apart) return nullptr;
  return std::make_unique<ThreadTags>(context.process, context.profile.tags);
}

}  // namespace pystack
