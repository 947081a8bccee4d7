#pragma once

#include <deque>
#include <optional>
#include <string>

#include "record/sample.h"

namespace pystack {

// The calls that a recording times: requests, jobs, tests, and those of `--focus` functions.
//
// Each sample gets a `duration.` tag for each call that it is in, and so has to wait until those have ended. Calls of
// about the same length then share their tags. After `kLongestWait`, a call gets a tag of its own instead, whose value
// is set later.
class CallBook {
 public:
  static constexpr Duration kLongestWait = std::chrono::seconds(2);
  static constexpr std::size_t kMaxOwnTags = 1 << 16;

  explicit CallBook(Profile& profile) : profile_(profile) {}

  void begin_period(Instant origin) { origin_ = origin; }
  void begin_tick(const Tick& tick) { tick_ = tick; }

  // The present tick is the first to see this call. `duration_key` is the key of its tag. It `is_cut` if no earlier
  // tick could have seen it. See `TimedCall` for `is_part`.
  CallId open(CallId outer, std::string duration_key, TagSetId thread, bool is_cut, bool is_part);

  // A call that never gets a name, such as a request that matches no route, counts for nothing.
  void set_name(CallId id, TagId name) { calls_.at(id).name = name; }

  // The present tick no longer sees it. If it `is_cut`, that tick was the last, and did.
  void close(CallId id, bool is_cut);

  // `tags` with the names and lengths of that call and the calls around it. Nullopt while the sample has to wait, which
  // it never does if it `is_urgent`.
  std::optional<TagSetId> add_tags(CallId id, TagSetId tags, bool is_urgent);

  // Appends the names that this call and those around it have so far, and returns when the outermost began.
  Instant describe(CallId id, std::vector<TagId>& names) const;

  // No more samples will come from before that instant.
  void forget_before(Instant instant);

  // Adds the calls that have not ended to a copy of the profile, as cut ones.
  void add_open_calls(Profile& copy) const;

  // The profile's tags have been replaced by an empty table, after all calls were closed.
  void forget_all();

 private:
  struct Call {
    CallId outer = kNoCall;
    std::string duration_key;
    TagSetId thread = kNoTags;
    Instant start;
    bool is_cut = false;
    bool is_part = false;
    std::optional<Instant> end{};
    std::optional<TagId> name{};
    std::optional<TagId> duration{};
    bool has_own_tag = false;
  };

  void add_to(Profile& profile, const Call& call) const;
  void choose_duration_tag(Call& call);

  Profile& profile_;
  Instant origin_;
  Tick tick_;
  IntegerMap<Call> calls_;
  std::deque<CallId> closed_;  // In the order of their ends.
  CallId last_id_ = kNoCall;
  std::size_t own_tags_ = 0;
};

}  // namespace pystack
