#include "record/call_book.h"

#include <algorithm>

namespace pystack {

CallId CallBook::open(CallId outer, std::string duration_key, TagSetId thread, bool is_cut, bool is_part) {
  if (++last_id_ == kNoCall) ++last_id_;
  calls_[last_id_] = {outer, std::move(duration_key), thread, tick_.from, is_cut, is_part};
  return last_id_;
}

void CallBook::add_to(Profile& profile, const Call& call) const {
  const Duration length = call.end.value_or(tick_.until) - call.start;
  if (call.has_own_tag) profile.tags.set_value(*call.duration, length_tag_value(length));
  if (call.name)
    profile.calls.add(
        {*call.name, call.thread, call.start - origin_, length, 1, call.is_cut || !call.end, call.is_part});
}

void CallBook::close(CallId id, bool is_cut) {
  Call& call = calls_.at(id);
  call.end = is_cut ? tick_.until : std::max(tick_.from - tick_.hole, call.start);
  call.is_cut = call.is_cut || is_cut || tick_.hole != Duration();
  add_to(profile_, call);
  closed_.push_back(id);
}

void CallBook::choose_duration_tag(Call& call) {
  call.has_own_tag = !call.end && own_tags_ < kMaxOwnTags;
  if (call.has_own_tag) {
    ++own_tags_;
    call.duration = profile_.tags.add_pending(call.duration_key);
    return;
  }
  call.duration =
      profile_.tags.intern(call.duration_key, length_tag_value(call.end.value_or(tick_.until) - call.start));
  if (!call.end) {
    profile_.recording.warnings.insert(
        "more than 65,536 calls were long, so --slower-than takes the later ones to have lasted 2 s at most. Record in "
        "parts with --rotate.");
  }
}

std::optional<TagSetId> CallBook::add_tags(CallId id, TagSetId tags, bool is_urgent) {
  for (auto entry = calls_.find(id); entry != calls_.end(); entry = calls_.find(entry->second.outer)) {
    Call& call = entry.value();
    if (!call.end && !call.duration && !is_urgent && tick_.until - call.start < kLongestWait) return std::nullopt;
    if (!call.name) continue;
    if (!call.duration) choose_duration_tag(call);
    // A request's route is not known until its URL has been matched.
    const std::string& key = profile_.tags.tag(*call.name).key;
    if (key != kFunctionTag && profile_.tags.find(tags, key) == nullptr) tags = profile_.tags.with(tags, *call.name);
    tags = profile_.tags.with(tags, *call.duration);
  }
  return tags;
}

Instant CallBook::describe(CallId id, std::vector<TagId>& names) const {
  Instant start = tick_.now;
  for (auto call = calls_.find(id); call != calls_.end(); call = calls_.find(call->second.outer)) {
    if (call->second.name) names.push_back(*call->second.name);
    start = call->second.start;
  }
  return start;
}

void CallBook::forget_before(Instant instant) {
  for (; !closed_.empty() && *calls_.at(closed_.front()).end < instant; closed_.pop_front())
    calls_.erase(closed_.front());
}

void CallBook::add_open_calls(Profile& copy) const {
  for (const auto& [id, call] : calls_) {
    if (!call.end) add_to(copy, call);
  }
}

void CallBook::forget_all() {
  calls_.clear();
  closed_.clear();
  own_tags_ = 0;
}

}  // namespace pystack
