// The part of `DataStackWalk` that links generators in, and puts back those that have stopped.
#include <algorithm>

#include "python/stack/call_history.h"
#include "python/stack/data_stack_walk.h"

namespace pystack::python {

// On a cold cache the walk takes 10 µs to get to the generators, by when many have ended. So their pages are read
// first.
void DataStackWalk::read_generators_ahead(Address current_frame) const {
  constexpr int kMostFrames = 16;
  bool has_left_data_stack = false;
  Address frame = current_frame;
  for (int count = 0; frame != 0 && count < kMostFrames; ++count) {
    const bool is_outside = !data_stack_.contains(frame);
    if (has_left_data_stack && !is_outside) return;
    has_left_data_stack = is_outside;
    frame = get(reader_.memory(), frame, reader_.layout().frame.previous).value_or(0);
  }
}

void DataStackWalk::note_resumer() {
  constexpr int kCopiesRemembered = 64;
  const ChainedFrame* top = chain_.last_in_data_stack();
  const bool resumes_through_c = top != nullptr && top->site().heap_calls > 0 && top->site().action == Action::Calls;
  resumed_by_c_lately_ = resumes_through_c ? kCopiesRemembered : std::max(resumed_by_c_lately_ - 1, 0);
}

// Whether the top frame of the data stack was copied while it resumed a generator, whatever `current_frame` says. Our
// copy stalls the thread at its next write to the data stack, so the thread state mostly shows it back from there.
// In 3.11 a generator is resumed through C and leaves `stacktop` alone, so there the way in and out counts as the
// generator's.
bool DataStackWalk::is_resuming_a_generator() const {
  if (chain_.size() == 0) return false;
  const ChainedFrame& top = chain_.frames().back();
  if (top.owner != Owner::Thread || top.site().action != Action::Resumes || top.site().heap_calls == 0) return false;
  const bool has_stayed = fewest_unchanged() >= chain_.size();
  if (has_stayed || !(reader_.has_saved_stack_top(top) || reader_.layout().frame.is_entry)) return false;
  return std::any_of(generators_.begin(), generators_.end(),
                     [&](Address frame) { return reader_.refers_to(top, frame - reader_.layout().generator.frame); });
}

// Adds the generators that run on top of the data stack. False if the copy cannot tell whether there are more.
bool DataStackWalk::push_running_generators(Address current_frame) {
  bool refused = false;
  if (current_frame != 0 && chain_.count_through(current_frame) == 0 && !data_stack_.contains(current_frame)) {
    const Link outcome = link_or_rebuild(current_frame);
    if (outcome == Link::Rebuilt) return true;
    refused = outcome == Link::Refused;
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

// A generator and its caller are never copied at the same instant, so a brief generator may never be caught together
// with the caller at its loop. But if the caller has only one instruction that resumes generators, it must be at that
// instruction whenever the generator runs.
bool DataStackWalk::push_generators_over_moved_top() {
  const auto still_resumes = [&](const ChainedFrame& frame) {
    return !frame.code ||
           (frame.code->resumes_in_one_place && frame.site().action == Action::Resumes && reader_.is_same_call(frame));
  };
  const auto first_moved = chain_.frames().begin() + static_cast<std::ptrdiff_t>(unchanged_);
  return std::all_of(first_moved, chain_.frames().end(), still_resumes) && extend_by_known_generator(false) &&
         push_known_generators();
}

// Generators that delegate to each other lie close together, and are copied together. If the copy holds the generator
// that `top` is about to resume or has just resumed, and that generator does not run, then `top` is the innermost
// frame.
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

DataStackWalk::Link DataStackWalk::link_or_rebuild(Address address) {
  const bool was_copied = reader_.peek(address).has_value();
  const Link outcome = link(address);
  if (outcome == Link::Made) return outcome;
  drop_trailing_entries();
  if (chain_.size() == 0 || has_shared_generator()) return outcome;
  if (rebuild(address)) return Link::Rebuilt;
  const bool resumes = !was_copied && path_.has_generator() && chain_.frames().back().site().heap_calls > 0;
  if (outcome == Link::Broken && (resumes || path_.lacks_resumer())) ++generators_missed_;
  return outcome;
}

// Makes the frame at `address` the top, with the generators under it as `path_` finds them. The top must have code.
bool DataStackWalk::rebuild(Address address) {
  if (!path_.trace(address, chain_.frames().back(), data_stack_, frame_slot_)) return false;
  for (auto frame = path_.frames().rbegin(); frame != path_.frames().rend(); ++frame) {
    lacks_line_ = lacks_line_ || (frame->code && frame->unit == frame->code->unknown_unit());
    chain_.push(*frame);
  }
  return true;
}

// A brief step is over before `current_frame` is copied. But a frame that is caught at a `FOR_ITER` or a `SEND` on a
// generator is nearly always waiting for it. That generator is the top, unless it has been seen to resume others.
bool DataStackWalk::push_resumed_generator() {
  if (chain_.size() == 0 || fewest_unchanged() >= chain_.size()) return false;
  const ChainedFrame& top = chain_.frames().back();
  if (!top.code || top.site().action != Action::Resumes || top.words.stack == FrameWords::kReconstructed) return false;
  if (has_shared_generator()) return false;
  const Layout& layout = reader_.layout();
  // A frame saves the depth of its value stack only if it resumes the generator directly.
  const Site& site = top.site();
  Address generator = 0;
  if (always_resumes_through_c(layout)) {
    if (site.generator_slot >= 0) generator = reader_.in_slot(top, site.generator_slot);
  } else if (layout.frame.stack_top ? reader_.has_saved_stack_top(top) : site.heap_calls > 0) {
    generator = reader_.operand(top, -static_cast<int>(layout.generator.delegate_depth));
  }
  const Address frame = generator + layout.generator.frame;
  return generator != 0 && path_.is_leaf(frame) && rebuild(frame);
}

// A generator is not copied at the same instant as the frame that resumes it. If it is resumed from several places,
// another of them may have taken over in between, and its line would not fit its caller. So that frame must then be the
// same on both sides of the innermost generator's copy. A loop leaves its instruction at each step, and has only to be
// the same call.
bool DataStackWalk::has_resumer_stayed(const Call& call) {
  const ChainedFrame* resumer = chain_.last_in_data_stack();
  if (resumer == nullptr) return true;
  const FrameWords& words = resumer->words;
  const ChainedFrame* outer = outer_generator();
  CallerHistory& resumers = history_of(outer != nullptr ? *outer->code : *call.callee.code).resumers;
  if (outer == nullptr) resumers.note(words.instruction);
  if (!resumers.varies() || &*std::find_if(passed_.begin(), passed_.end(), is_generator) != &call.callee) return true;

  const auto is_same_in = [&](auto& memory) {
    const std::byte* header = memory.view(resumer->address, reader_.layout().frame.header_size);
    if (header == nullptr) return false;
    const FrameWords again = reader_.words_in(header);
    return again.executable == words.executable && again.previous == words.previous &&
           (again.instruction == words.instruction || resumer->site().action == Action::Resumes);
  };
  inner_generator_ = call.callee.address;
  if (!is_same_in(resumer_before_)) return false;
  if (call.callee.address == copied_first_) return true;
  // The generator was copied after the data stack, so the frame is read again now. By then a short loop may have come
  // round, but then this generator no longer runs.
  PageCache& pages = reader_.memory().pages();
  pages.forget();
  if (!is_same_in(pages)) return false;
  const std::byte* header = pages.view(call.callee.address, reader_.layout().frame.header_size);
  const FrameWords now = header != nullptr ? reader_.words_in(header) : FrameWords();
  if (now.executable != call.callee.words.executable || now.previous == 0) return false;
  pages.forget();
  return is_same_in(pages);
}

// The first of the generators on top of the data stack. Null if there is none.
const ChainedFrame* DataStackWalk::outer_generator() const {
  const ChainedFrame* resumer = chain_.last_in_data_stack();
  const ChainedFrame* end = chain_.frames().data() + chain_.size();
  const ChainedFrame* outer = resumer == nullptr ? end : std::find_if(resumer + 1, end, is_generator);
  return outer == end ? nullptr : outer;
}

// Above a generator with several resumers, only `has_resumer_stayed` shows that a frame is of the same run.
bool DataStackWalk::has_shared_generator() const {
  const ChainedFrame* outer = outer_generator();
  return outer != nullptr && history_of(*outer->code).resumers.varies();
}

}  // namespace pystack::python
