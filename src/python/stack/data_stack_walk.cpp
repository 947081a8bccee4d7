#include "python/stack/data_stack_walk.h"

#include <algorithm>

namespace pystack::python {
namespace {

// See `Site::callback_credit`.
constexpr int kCreditForRunning = 2;
constexpr int kMaxCredit = 32;

// It has returned, has not started, or is what a generator left behind when it moved to the heap.
bool is_in_transit(const ChainedFrame& frame) {
  const Action action = frame.site().action;
  return action == Action::Returns || (!frame.shown && action != Action::Shim);
}

}  // namespace

bool DataStackWalk::advance(Address current_frame, Address newest_chunk) {
  if (!data_stack_.read(reader_.layout(), reader_.memory(), newest_chunk)) return false;
  if (!start_from(data_stack_.root() == root_ ? chain_.count_unchanged() : 0))
    return wants_generators_ && push_generators_over_moved_top();
  root_ = data_stack_.root();

  wants_generators_ = false;
  const bool climbed = climb(current_frame);
  while (reader_.layout().frame.stack_top && drop_unwound(current_frame)) {
  }
  const bool pushed_generators = push_running_generators(current_frame);
  if (chain_.top_address() == current_frame || (climbed && pushed_generators)) return true;
  drop_trailing_entries();
  wants_generators_ = climbed && chain_.size() > 0;
  return false;
}

Address DataStackWalk::most_wanted() const {
  if (has_pinned() && wants_generators_ && outer_generator_ != 0) return outer_generator_;
  const ChainedFrame* top = chain_.last_in_data_stack();
  return top != nullptr ? top->address : 0;
}

// A generator loses its caller before the thread state lets go of it. And a new `cframe` is published before its
// frame pointer is set, which holds whatever lay on the C stack until then.
bool DataStackWalk::is_between_frames(Address current_frame) const {
  if (data_stack_.contains(current_frame)) return false;
  const Read<ChainedFrame> frame = reader_.read(current_frame);
  if (frame && frame->owner == Owner::Generator) return frame->words.previous == 0;
  return static_cast<bool>(reader_.layout().thread.cframe);
}

// Adds the live frames of the data stack. False if it stopped short of their end.
bool DataStackWalk::climb(Address current_frame) {
  const ChainedFrame* below = chain_.last_in_data_stack();
  for (Address place = data_stack_.place_after(below ? below->end() : 0); place != 0;) {
    if (reader_.is_vacant(place, below)) break;
    // What is no frame is above the top: the remains of one, or one that its caller was about to run.
    if (below != nullptr && below->address == current_frame && reader_.peek(place) == remains_) break;
    const Read<ChainedFrame> frame = reader_.read(place);
    if (!frame) {
      remains_ = reader_.peek(place).value_or(FrameWords{});
      return frame.error() == Fault::Malformed && place != current_frame;
    }
    if (!is_in_transit(*frame) || !is_finalizing(*frame)) {
      if (is_in_transit(*frame) && (place != current_frame || reader_.is_set_aside(*frame))) break;
      if (link(place) != Link::Made || chain_.size() > FrameChain::kMaxDepth) return false;
      below = &chain_.frames().back();
    }
    place = data_stack_.place_after(frame->end());
  }
  return true;
}

// A frame that has returned keeps its place while its variables are freed. A `__del__` that this calls lies above
// it, and has the same caller.
bool DataStackWalk::is_finalizing(const ChainedFrame& returned) const {
  const Address place = data_stack_.place_after(returned.end());
  if (place == 0 || reader_.is_vacant(place, nullptr)) return false;
  const Address previous = get(reader_.memory(), place, reader_.layout().frame.previous).value_or(0);
  const auto is_entry = reader_.layout().frame.is_entry;
  if (is_entry) return previous == returned.words.previous && get(reader_.memory(), place, is_entry).value_or(0) != 0;
  return previous != 0 && !data_stack_.contains(previous);
}

// Where popped frames look alive, those that an exception unwound out into C are not even at a return. Their mark
// is that none of them runs. But neither does any for a moment in each call and return, so the frames stay if the
// instruction under them is known to call back into Python, and the thread state does not say otherwise.
bool DataStackWalk::drop_unwound(Address current_frame) {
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

// Adds the generators that run on top of the data stack. False if the copy cannot tell whether there are more.
bool DataStackWalk::push_running_generators(Address current_frame) {
  bool refused = false;
  if (current_frame != 0 && chain_.count_through(current_frame) == 0 && !data_stack_.contains(current_frame)) {
    refused = link(current_frame) == Link::Refused;
  }
  const bool settled = push_known_generators();
  return chain_.size() == 0 ? current_frame == 0 : settled && !refused;
}

bool DataStackWalk::push_known_generators() {
  while (extend_by_known_generator(true)) {
  }
  const ChainedFrame* top = chain_.last_with_code(chain_.size());
  return top != nullptr && (top->site().heap_calls == 0 || awaits_idle_generator(*top));
}

// A generator and its caller are never copied at the same instant, so a brief one may not be caught together with
// the caller at its loop. But a function with only one instruction that resumes generators can be nowhere else.
bool DataStackWalk::push_generators_over_moved_top() {
  const auto still_resumes = [&](const ChainedFrame& frame) {
    return !frame.code ||
           (frame.code->resumes_in_one_place && frame.site().action == Action::Resumes && reader_.is_same_call(frame));
  };
  const auto first_moved = chain_.frames().begin() + static_cast<std::ptrdiff_t>(unchanged_);
  return std::all_of(first_moved, chain_.frames().end(), still_resumes) && extend_by_known_generator(false) &&
         push_known_generators();
}

// Generators that delegate to each other lie close together and are copied together. If the copy holds the one that
// `top` is about to resume, or has just heard from, and that is not running, then `top` is the top.
bool DataStackWalk::awaits_idle_generator(const ChainedFrame& top) const {
  return top.owner == Owner::Generator && std::any_of(generators_.begin(), generators_.end(), [&](Address frame) {
           return reader_.peek(frame) && reader_.has_operand(top, frame - reader_.layout().generator.frame, -3, 1);
         });
}

bool DataStackWalk::extend_by_known_generator(bool also_through_c) {
  const auto caller_of = [&](Address frame) { return reader_.peek(frame).value_or(FrameWords{}).previous; };
  const Address top = chain_.top_address();
  return top != 0 && std::any_of(generators_.begin(), generators_.end(), [&](Address generator) {
           const Address caller = caller_of(generator);
           return (caller == top || (also_through_c && caller_of(caller) == top)) && link(generator) == Link::Made;
         });
}

// Fills `passed_` with the frames from `address` down to the top of the chain. False if they lead elsewhere.
bool DataStackWalk::find_way_down(Address address) {
  const bool found = chain_.descend(address, passed_) == chain_.size();
  for (const ChainedFrame& frame : passed_) {
    if (frame.owner == Owner::Generator) generators_.remember(frame.address);
    if (frame.owner == Owner::C && found) entries_.remember(frame.address);
  }
  if (found) return true;

  // An entry lies on the C stack, which is copied later and soon overwritten. Under a frame of the data stack, a
  // place where we have seen one before stands for one, unless another frame may be in between.
  const ChainedFrame* top = chain_.last_with_code(chain_.size());
  const ChainedFrame* below = chain_.last_in_data_stack();
  if (top == nullptr || top->site().heap_calls > 0 || passed_.empty() || passed_[0].owner != Owner::Thread ||
      address != data_stack_.place_after(below ? below->end() : 0) || !entries_.holds(passed_[0].words.previous)) {
    return false;
  }
  passed_.resize(1);
  passed_.resize(2);
  passed_[1].address = passed_[0].words.previous;
  return true;
}

// Makes the frame at `address` the top, if each call on the way from the chain to it is accepted.
DataStackWalk::Link DataStackWalk::link(Address address) {
  drop_trailing_entries();
  if (!find_way_down(address)) return Link::Broken;
  const std::size_t first_added = chain_.size();
  const bool accepted = add_passed();
  for (std::size_t index = first_added; index < chain_.size(); ++index) {
    const ChainedFrame* caller = chain_.last_with_code(index);
    const ChainedFrame& frame = chain_.frames()[index];
    if (frame.owner == Owner::Generator && caller && caller->owner == Owner::Thread) outer_generator_ = frame.address;
  }
  return accepted ? Link::Made : Link::Refused;
}

}  // namespace pystack::python
