#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "base/integer_map.h"
#include "profile/call_log.h"
#include "profile/recording.h"
#include "profile/sources.h"
#include "profile/stack_table.h"
#include "profile/tag_table.h"
#include "profile/tally.h"
#include "profile/timeline.h"

namespace pystack {

// The sums of samples and their weights, by tag set and stack.
class Profile {
 public:
  // The largest count up to which a double, and so JSON, represents every integer exactly.
  static constexpr std::uint64_t kMostSamples = std::uint64_t{1} << 53;

  StackTable stacks;
  TagTable tags;
  Recording recording;
  Timeline timeline;  // Either empty, or holds every sample.
  CallLog calls;
  Sources sources;

  void add(SampleKey key, Tally tally) {
    tallies_[key.packed()] += tally;
    total_ += tally;
    if (timeline.is_open()) timeline.add(key, tally);
  }

  [[nodiscard]] const Tally& total() const { return total_; }
  [[nodiscard]] bool empty() const { return total_.empty(); }

  // Forgets the samples, the calls and the timeline, which must be started again. Stacks and tags keep their ids.
  void clear_samples();

  // Replaces this profile's samples and timeline with those of `from`, mapping each key through `key_for`. `key_for`
  // must return a key in this profile's tables, or nullopt to drop the samples. The calls keep the ids of their tags.
  template <class KeyFor>
  void copy_samples(const Profile& from, KeyFor key_for) {
    clear_samples();
    from.for_each([&](SampleKey key, Tally tally) {
      if (const std::optional<SampleKey> ours = key_for(key)) add(*ours, tally);
    });
    calls = from.calls;
    timeline = from.timeline;
    timeline.rekey(key_for);
  }

  // Like `copy_samples`, within this profile.
  template <class KeyFor>
  void rekey(KeyFor key_for) {
    const IntegerMap<Tally> before = std::exchange(tallies_, {});
    Timeline times = std::exchange(timeline, {});
    total_ = {};
    for (const auto& [key, tally] : before) {
      if (const std::optional<SampleKey> after = key_for(SampleKey::unpack(key))) add(*after, tally);
    }
    times.rekey(key_for);
    timeline = std::move(times);
  }

  // Replaces each tally by `change(tally)`. The timeline is dropped.
  template <class Change>
  void reweigh(Change change) {
    timeline = {};
    total_ = {};
    for (auto entry = tallies_.begin(); entry != tallies_.end(); ++entry)
      total_ += entry.value() = change(entry->second);
  }

  // Calls `visit(key, tally)` for each key that has samples, in no particular order.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& [key, tally] : tallies_) visit(SampleKey::unpack(key), tally);
  }

  // The value that samples with these tags have for that key, where a label of the recording wins. Empty if none.
  [[nodiscard]] std::string_view tag_value(TagSetId id, const std::string& key) const;

  // Indexed by StackId: the samples whose stack is exactly that one, summed over all tags.
  [[nodiscard]] std::vector<Tally> own_tallies() const;

  // Like `own_tallies`, but including callees. The entry for `kEmptyStack` is the grand total.
  [[nodiscard]] std::vector<Tally> total_tallies() const;

 private:
  IntegerMap<Tally> tallies_;
  Tally total_;
};

}  // namespace pystack
