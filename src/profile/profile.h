#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/integer_map.h"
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
  // A double, and so JSON, holds every count up to this one.
  static constexpr std::uint64_t kMostSamples = std::uint64_t{1} << 53;

  StackTable stacks;
  TagTable tags;
  Recording recording;
  Timeline timeline;  // Empty, or with every sample.
  Sources sources;

  void add(SampleKey key, Tally tally) {
    tallies_[key.packed()] += tally;
    total_ += tally;
    if (timeline.is_open()) timeline.add(key, tally);
  }

  [[nodiscard]] const Tally& total() const { return total_; }
  [[nodiscard]] bool empty() const { return total_.empty(); }

  // Forgets the samples and the timeline, which must be started again. Stacks and tags keep their ids.
  void clear_samples();

  // Replaces our samples and our timeline by those of `from`, each under the key that `key_for(key)` gives. That must
  // be a key of our own tables, or nothing to drop the samples.
  template <class KeyFor>
  void copy_samples(const Profile& from, KeyFor key_for) {
    clear_samples();
    from.for_each([&](SampleKey key, Tally tally) {
      if (const std::optional<SampleKey> ours = key_for(key)) add(*ours, tally);
    });
    timeline = from.timeline;
    timeline.rekey(key_for);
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

  // By StackId, whatever their tags: the samples that end in that stack.
  [[nodiscard]] std::vector<Tally> own_tallies() const;

  // The same with those that end in a callee. `kEmptyStack` has them all.
  [[nodiscard]] std::vector<Tally> total_tallies() const;

 private:
  IntegerMap<Tally> tallies_;
  Tally total_;
};

}  // namespace pystack
