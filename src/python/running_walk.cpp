#include "python/running_walk.h"

#include <algorithm>
#include <utility>

namespace pystack::python {
namespace {

// A tear seldom looks the same twice. A call that copy after copy shows is real, whatever made it.
int sightings_needed(Evidence evidence) { return evidence == Evidence::Doubtful ? 2 : 5; }

}  // namespace

void RunningWalk::begin() {
  pinned_ = false;
  refusal_ = {};
}

bool RunningWalk::advance(Address current_frame, Address newest_chunk) {
  if (!std::exchange(refusal_.seen_now, false)) refusal_ = {};
  if (!data_stack_.read(reader_.layout(), reader_.memory(), newest_chunk)) return false;
  unchanged_ = data_stack_.root() == root_ ? chain_.count_unchanged() : 0;
  if (pinned_ && unchanged_ < chain_.size()) return false;
  root_ = data_stack_.root();
  chain_.truncate(unchanged_);
  pinned_ = true;

  const bool climbed = climb(current_frame);
  drop_unwound(current_frame);
  const bool crowned = crown(current_frame);
  if (chain_.top_address() == current_frame || (climbed && crowned)) return true;
  drop_trailing_entries();
  return false;
}

// Adds the live frames of the data stack. False if it stopped short of their end.
bool RunningWalk::climb(Address current_frame) {
  const ChainedFrame* below = chain_.last_in_data_stack();
  for (Address place = data_stack_.place_after(below ? below->end() : 0); place != 0;) {
    if (reader_.is_vacant(place, below)) break;
    // What is no frame yet is above the top: its caller was about to run it.
    const Read<ChainedFrame> frame = reader_.read(place);
    if (!frame) return frame.error() == Fault::Malformed && place != current_frame;
    if (frame->site().action != Action::Returns || place == current_frame) {
      if (link(place) != Link::Made || chain_.size() > FrameChain::kMaxDepth) return false;
      below = &chain_.frames().back();
    } else if (!is_finalizing(*frame)) {
      break;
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

// Where popped frames look alive, those that an exception unwound are not even at a return. Their mark is that
// none of them runs, and that the thread state knows nothing of the call from C that led to them.
void RunningWalk::drop_unwound(Address current_frame) {
  const std::vector<ChainedFrame>& frames = chain_.frames();
  std::size_t count = frames.size();
  const auto is_idle = [&](const ChainedFrame& frame) {
    return frame.owner == Owner::Thread && reader_.is_set_aside(frame) && frame.address != current_frame;
  };
  for (; count > 0 && is_idle(frames[count - 1]); --count) {
    const Action action = frames[count - 1].site().action;
    if (action == Action::Other || action == Action::Inert) cut_to(count - 1);
  }
  const bool called_from_c = count > 0 && count < frames.size() && !frames[count - 1].code;
  if (const std::size_t current = chain_.count_through(current_frame); called_from_c && current > 0) cut_to(current);
  drop_trailing_entries();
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
  while (extend_by_known_generator()) {
  }
  const ChainedFrame* top = chain_.last_with_code(chain_.size());
  if (top == nullptr) return current_frame == 0;
  return !refused && !top->site().ran_generator;
}

bool RunningWalk::extend_by_known_generator() {
  const auto caller_of = [&](Address frame) {
    const std::byte* header = reader_.memory().peek(frame, reader_.layout().frame.locals);
    return header == nullptr ? 0 : load(header, reader_.layout().frame.previous);
  };
  const Address top = chain_.top_address();
  return top != 0 && std::any_of(generators_.begin(), generators_.end(), [&](Address generator) {
           const Address caller = caller_of(generator);
           return (caller == top || (caller != 0 && caller_of(caller) == top)) && link(generator) == Link::Made;
         });
}

// Makes the frame at `address` the top, if each call on the way from the chain to it is accepted.
RunningWalk::Link RunningWalk::link(Address address) {
  const Read<std::size_t> kept = chain_.descend(address, passed_);
  for (const ChainedFrame& frame : passed_) {
    if (frame.owner == Owner::Generator) remember_generator(frame.address);
  }
  if (!kept) return Link::Broken;

  std::size_t count = *kept;
  for (auto callee = passed_.rbegin(), added = callee; callee != passed_.rend(); ++callee) {
    if (const ChainedFrame* caller = chain_.last_with_code(count); caller != nullptr && callee->code) {
      if (!accept({*caller, *callee, callee->words.previous != caller->address, count <= unchanged_})) {
        return Link::Refused;
      }
      if (callee->owner == Owner::Generator) caller->site().ran_generator = true;
    } else if (!callee->code && callee + 1 != passed_.rend()) {
      continue;  // An entry from C goes in with the frame that it called.
    }
    cut_to(count);
    for (; added <= callee; ++added) chain_.push(std::move(*added));
    count = chain_.size();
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

void RunningWalk::remember_generator(Address address) {
  if (std::find(generators_.begin(), generators_.end(), address) != generators_.end()) return;
  generators_[oldest_generator_++ % generators_.size()] = address;
}

}  // namespace pystack::python
