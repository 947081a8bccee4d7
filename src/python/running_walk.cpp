#include "python/running_walk.h"

#include <algorithm>
#include <utility>

namespace pystack::python {
namespace {

// See `Site::callback_credit`.
constexpr int kCreditForRunning = 2;
constexpr int kMaxCredit = 32;

// A tear seldom looks the same twice. A call that copy after copy shows is real, whatever made it.
int sightings_needed(Evidence evidence) { return evidence == Evidence::Doubtful ? 2 : 5; }

// It has returned, has not started, or is what a generator left behind when it moved to the heap.
bool is_in_transit(const ChainedFrame& frame) {
  const Action action = frame.site().action;
  return action == Action::Returns || (!frame.is_shown() && action != Action::Shim);
}

}  // namespace

void RunningWalk::reset() {
  pinned_ = false;
  wants_generators_ = false;
  refusal_ = {};
}

bool RunningWalk::advance(Address current_frame, Address newest_chunk) {
  if (!std::exchange(refusal_.seen_now, false)) refusal_ = {};
  moved_ = true;
  if (!data_stack_.read(reader_.layout(), reader_.memory(), newest_chunk)) return false;
  unchanged_ = data_stack_.root() == root_ ? chain_.count_unchanged() : 0;
  moved_ = unchanged_ < chain_.size();
  if (pinned_ && moved_) return wants_generators_ && crown_moved_top();
  root_ = data_stack_.root();
  chain_.truncate(unchanged_);
  pinned_ = true;

  const bool climbed = climb(current_frame);
  while (reader_.layout().frame.stack_top && drop_unwound(current_frame)) {
  }
  const bool crowned = crown(current_frame);
  if (chain_.top_address() == current_frame || (climbed && crowned)) return true;
  drop_trailing_entries();
  wants_generators_ = climbed && chain_.size() > 0;
  return false;
}

Address RunningWalk::most_wanted() const {
  if (wants_generators_ && outer_generator_ != 0) return outer_generator_;
  const ChainedFrame* top = chain_.last_in_data_stack();
  return top != nullptr ? top->address : 0;
}

// Adds the live frames of the data stack. False if it stopped short of their end.
bool RunningWalk::climb(Address current_frame) {
  const ChainedFrame* below = chain_.last_in_data_stack();
  for (Address place = data_stack_.place_after(below ? below->end() : 0); place != 0;) {
    if (reader_.is_vacant(place, below)) break;
    // What is no frame yet is above the top: its caller was about to run it.
    const Read<ChainedFrame> frame = reader_.read(place);
    if (!frame) return frame.error() == Fault::Malformed && place != current_frame;
    if (!is_in_transit(*frame) || !is_finalizing(*frame)) {
      if (is_in_transit(*frame) && place != current_frame) break;
      if (link(place) != Link::Made || chain_.size() > FrameChain::kMaxDepth) return false;
      below = &chain_.frames().back();
    }
    place = data_stack_.place_after(frame->end());
  }
  return true;
}

// A frame that has returned keeps its place while its variables are freed. A `__del__` that this calls lies above
// it, and has the same caller.
bool RunningWalk::is_finalizing(const ChainedFrame& returned) const {
  const Address place = data_stack_.place_after(returned.end());
  if (place == 0 || reader_.is_vacant(place, nullptr)) return false;
  const Address previous = get(reader_.memory(), place, reader_.layout().frame.previous).value_or(0);
  return previous != 0 && !data_stack_.contains(previous);
}

// Where popped frames look alive, those that an exception unwound out into C are not even at a return. Their mark
// is that none of them runs. But neither does any for a moment in each call and return, so the frames stay if the
// instruction under them is known to call back into Python, and the thread state does not say otherwise.
bool RunningWalk::drop_unwound(Address current_frame) {
  const std::vector<ChainedFrame>& frames = chain_.frames();
  bool runs = false;
  std::size_t count = frames.size();
  for (; count > 0 && frames[count - 1].code; --count) {
    const ChainedFrame& frame = frames[count - 1];
    runs = runs || !reader_.is_set_aside(frame) || frame.site().action == Action::Resumes;
  }
  const ChainedFrame* caller = chain_.last_with_code(count);
  if (caller == nullptr || count == frames.size()) return false;

  std::int8_t& credit = caller->site().callback_credit;
  credit = static_cast<std::int8_t>(std::clamp(credit + (runs ? kCreditForRunning : -1), 0, kMaxCredit));
  const std::size_t current = chain_.count_through(current_frame);
  if (runs || (credit > 0 && (current == 0 || current >= count))) return false;
  cut_to(count);
  drop_trailing_entries();
  return true;
}

void RunningWalk::drop_trailing_entries() {
  while (chain_.size() > 0 && !chain_.frames().back().code) cut_to(chain_.size() - 1);
}

// Adds the generators that run on top of the data stack. False if the copy cannot tell whether there are more.
bool RunningWalk::crown(Address current_frame) {
  bool refused = false;
  if (current_frame != 0 && chain_.count_through(current_frame) == 0 && !data_stack_.contains(current_frame)) {
    refused = link(current_frame) == Link::Refused;
  }
  const bool settled = crown_with_known_generators();
  return chain_.size() == 0 ? current_frame == 0 : settled && !refused;
}

bool RunningWalk::crown_with_known_generators() {
  while (extend_by_known_generator(true)) {
  }
  const ChainedFrame* top = chain_.last_with_code(chain_.size());
  return top != nullptr && (!top->site().ran_generator || awaits_idle_generator(*top));
}

// A generator and its caller are never copied at the same instant, so a brief one may not be caught together with
// the caller at its loop. But a function with only one instruction that resumes generators can be nowhere else.
bool RunningWalk::crown_moved_top() {
  const auto still_resumes = [&](const ChainedFrame& frame) {
    return !frame.code ||
           (frame.code->resumes_in_one_place && frame.site().action == Action::Resumes && reader_.is_same_call(frame));
  };
  const auto first_moved = chain_.frames().begin() + static_cast<std::ptrdiff_t>(unchanged_);
  return std::all_of(first_moved, chain_.frames().end(), still_resumes) && extend_by_known_generator(false) &&
         crown_with_known_generators();
}

// Generators that delegate to each other lie close together and are copied together. If the copy holds the one that
// `top` is about to resume, or has just heard from, and that is not running, then `top` is the top.
bool RunningWalk::awaits_idle_generator(const ChainedFrame& top) const {
  return top.owner == Owner::Generator && std::any_of(generators_.begin(), generators_.end(), [&](Address frame) {
           return reader_.memory().peek(frame, reader_.layout().frame.locals) != nullptr &&
                  reader_.has_operand(top, frame - reader_.layout().generator.frame, -3, 1);
         });
}

bool RunningWalk::extend_by_known_generator(bool also_through_c) {
  const auto caller_of = [&](Address frame) {
    const std::byte* header = reader_.memory().peek(frame, reader_.layout().frame.locals);
    return header == nullptr ? 0 : load(header, reader_.layout().frame.previous);
  };
  const Address top = chain_.top_address();
  return top != 0 && std::any_of(generators_.begin(), generators_.end(), [&](Address generator) {
           const Address caller = caller_of(generator);
           return (caller == top || (also_through_c && caller_of(caller) == top)) && link(generator) == Link::Made;
         });
}

// Fills `passed_` with the frames from `address` down to the top of the chain. False if they lead elsewhere.
bool RunningWalk::find_way_down(Address address) {
  const bool found = chain_.descend(address, passed_) == chain_.size();
  for (const ChainedFrame& frame : passed_) {
    if (frame.owner == Owner::Generator) generators_.remember(frame.address);
    if (frame.owner == Owner::C && found) entries_.remember(frame.address);
  }
  if (found) return true;

  // An entry lies on the C stack, which is copied later and soon overwritten. Under a frame of the data stack, a
  // place where we have seen one before stands for one, unless a generator may be in between.
  const ChainedFrame* top = chain_.last_with_code(chain_.size());
  if (top == nullptr || top->site().ran_generator || passed_.empty() || passed_[0].owner != Owner::Thread ||
      !entries_.holds(passed_[0].words.previous)) {
    return false;
  }
  passed_.resize(1);
  passed_.resize(2);
  passed_[1].address = passed_[0].words.previous;
  return true;
}

// Makes the frame at `address` the top, if each call on the way from the chain to it is accepted.
RunningWalk::Link RunningWalk::link(Address address) {
  drop_trailing_entries();
  if (!find_way_down(address)) return Link::Broken;
  for (auto callee = passed_.rbegin(); callee != passed_.rend(); ++callee) {
    if (const ChainedFrame* caller = chain_.last_with_code(chain_.size()); caller != nullptr && callee->code) {
      const bool still = caller == chain_.last_with_code(unchanged_);
      if (!accept({*caller, *callee, callee->words.previous != caller->address, still})) {
        drop_trailing_entries();
        return Link::Refused;
      }
      if (callee->owner == Owner::Generator) caller->site().ran_generator = true;
      if (callee->owner == Owner::Generator && caller->owner == Owner::Thread) outer_generator_ = callee->address;
    }
    chain_.push(std::move(*callee));
  }
  return Link::Made;
}

void RunningWalk::cut_to(std::size_t count) {
  chain_.truncate(count);
  unchanged_ = std::min(unchanged_, count);
}

bool RunningWalk::accept(const Call& call) {
  const Evidence evidence = weigh(reader_, call);
  if (evidence == Evidence::Sound) return true;
  const Address instruction = call.caller.words.instruction;
  if (refusal_.caller_instruction != instruction || refusal_.callee_code != call.callee.code->address) {
    refusal_ = {instruction, call.callee.code->address};
  }
  if (!std::exchange(refusal_.seen_now, true)) ++refusal_.sightings;
  return refusal_.sightings >= sightings_needed(evidence);
}

}  // namespace pystack::python
