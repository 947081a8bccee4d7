#include "python/stack/generator_path.h"

#include <algorithm>
#include <utility>

#include "python/stack/call_check.h"
#include "python/stack/call_history.h"

namespace pystack::python {
namespace {

// Frames further from the top than this last far longer than it takes to read them.
constexpr std::size_t kMaxFrames = 128;
constexpr std::size_t kMaxCodes = 1 << 14;

// Of every 256 sightings of a generator's code, so many are followed by a study.
constexpr std::uint8_t kStudies = 32;

bool is_named_at_loop(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee) {
  if (is_generator(caller) || caller.site().action != Action::Resumes) return false;
  const CallSites& sites = sites_of(reader.codes(), *caller.code, *callee.code);
  return sites.is_mentioned() && sites.includes(*caller.code, caller.unit);
}

}  // namespace

bool GeneratorPath::has_generator() const { return std::ranges::any_of(frames_, is_generator); }

// As `read_generator`. From 3.14 a freed one has lost its code, but its instruction still points into the bytecode.
std::optional<ChainedFrame> GeneratorPath::read_stopped(Address address) {
  if (std::optional<ChainedFrame> frame = read_generator(reader_, address)) {
    if (codes_by_bytecode_.size() == kMaxCodes) codes_by_bytecode_.clear();
    if (always_resumes_through_c(reader_.layout())) {
      if (mentionable_.size() >= kMaxCodes) mentionable_.clear();
      mentionable_.insert({frame->code->name_object, frame->code->address});
    }
    if (frame->shown) codes_by_bytecode_[frame->words.instruction - kUnitSize * frame->unit] = frame->code->address;
    return frame;
  }
  const std::byte* header = reader_.memory().view(address, reader_.layout().frame.header_size);
  if (header == nullptr) return std::nullopt;
  const FrameWords words = reader_.words_in(header);
  const auto after = codes_by_bytecode_.upper_bound(words.instruction);
  if (words.previous != 0 || after == codes_by_bytecode_.begin()) return std::nullopt;
  const auto [bytecode, code_address] = *std::prev(after);
  Read<CodeCache::Pointer> code = reader_.codes().find(code_address);
  const Address unit = (words.instruction - bytecode) / kUnitSize;
  if (!code || !(*code)->is_resumable || unit >= (*code)->unit_count()) return std::nullopt;
  return ChainedFrame{address, words, std::move(*code), 0, static_cast<std::uint32_t>(unit), Owner::Generator, true};
}

bool GeneratorPath::is_leaf(Address address) {
  const std::optional<ChainedFrame> frame = read_stopped(address);
  return frame && !history_of(*frame->code).resumes_others;
}

// `unit` is the one at which the frame stood at the instant of the copy, if that is known.
void GeneratorPath::add(ChainedFrame frame, std::optional<std::uint32_t> unit) {
  if (unit != frame.unit || !is_running(frame)) frame.words.stack = FrameWords::kReconstructed;
  if (unit != frame.unit) {
    frame.unit = unit.value_or(frame.code->unknown_unit());
    frame.words.instruction = frame.code->address + reader_.layout().code.bytecode + kUnitSize * frame.unit;
  }
  frame.shown = true;
  frames_.push_back(std::move(frame));
}

void GeneratorPath::add_entry(std::optional<Address> entry) {
  if (entry) frames_.emplace_back().address = *entry;
}

// `for _ in outer(inner())` names both generators, and may seem to hold `inner`: that is left in a dead slot, and the
// two often trade addresses. But the loop is over the one that its line names first.
bool GeneratorPath::is_argument_at_loop(const ChainedFrame& base, const ChainedFrame& callee) const {
  if (!is_named_at_loop(reader_, base, callee)) return false;
  const auto& mentions = history_of(*base.code).mentions;
  if (!mentions) return false;
  const std::int32_t line = base.code->position_of(base.unit).line;
  const auto first = std::ranges::find_if(*mentions, [&](const Mention& mention) {
    return mentionable_.contains(mention.object) && base.code->position_of(mention.unit).line == line;
  });
  return first != mentions->end() && first->object != callee.code->name_object && first->object != callee.code->address;
}

// Whether `base` had called the last frame so far. That it holds the generator's address does not show it, since
// another generator may have that by now. So it teaches us something only if it is still linked to `base`, or, since
// one that is resumed through C is hardly ever caught so, if the line of `base` names it.
bool GeneratorPath::is_called_by_base(const ChainedFrame& base, const CallerLink& link) {
  const ChainedFrame& callee = frames_.back();
  if (!is_generator(callee) || (link.caller != 0 && link.caller != base.address)) return false;
  if (link.caller == 0 && always_resumes_through_c(reader_.layout()) && is_argument_at_loop(base, callee)) return false;
  CallHistory& history = history_of(*callee.code);
  const bool holds_it = callee.address != 0 && shows_call(reader_, base, callee);
  if (holds_it && link.caller != 0 && may_be_on_line(reader_, base, callee) && are_still_there(reader_, base, callee)) {
    if (!is_generator(base)) history.resumers.note(base.words.instruction);
    if (!breaks_streak(base, callee)) note_call(reader_, base, callee, link.entry);
  } else if (holds_it && always_resumes_through_c(reader_.layout()) && is_named_at_loop(reader_, base, callee)) {
    history.resumers.note(base.words.instruction);
    note_call(reader_, base, callee, history.entry.value_or(0));
  } else if (shows_resumption_through_c(reader_, base, callee, link)) {
    note_call(reader_, base, callee, link.entry);
  }
  if (base.site().heap_calls > 0 && history.callers.only() == base.code->address) {
    if (is_generator(base)) return sites_of(reader_.codes(), *base.code, *callee.code).includes(*base.code, base.unit);
    if (history.resumers.usual() == base.words.instruction) return true;
  }
  // Another caller may have resumed it since, and taken it to other lines and other callees.
  if (!holds_it || frames_.size() > 1 || !is_steady_callee(base, callee)) return false;
  ChainedFrame frame = std::move(frames_.back());
  frames_.clear();
  const std::optional<std::uint32_t> unit = only_line_of(*frame.code);
  add(std::move(frame), unit);
  return true;
}

// Adds the generator to which the last frame so far is still linked.
bool GeneratorPath::add_caller(const CallerLink& link) {
  const ChainedFrame& callee = frames_.back();
  std::optional<ChainedFrame> caller = read_stopped(link.caller);
  if (!caller) return false;
  const bool is_at_call = is_running(*caller) || shows_call(reader_, *caller, callee);
  if (!note_link(reader_, *caller, callee, link.entry)) return false;
  const CallSites& sites = sites_of(reader_.codes(), *caller->code, *callee.code);
  const bool is_on_line = is_at_call && sites.includes(*caller->code, caller->unit);
  const std::optional<std::uint32_t> unit = is_on_line ? caller->unit : sites.only_site();
  add_entry(link.entry);
  add(std::move(*caller), unit);
  return true;
}

bool GeneratorPath::add_usual_caller() {
  CachedCode& callee = *frames_.back().code;
  const CallHistory& history = history_of(callee);
  if (history.callers.usual() == 0) return false;
  Read<CodeCache::Pointer> code = reader_.codes().find(history.callers.usual());
  if (!code || !(*code)->is_resumable) return false;
  const CallSites& sites = sites_of(reader_.codes(), **code, callee);
  if (!sites.is_known()) return false;  // Other code has taken its address.
  ChainedFrame caller;
  caller.owner = Owner::Generator;
  caller.unit = (*code)->unknown_unit();
  caller.code = std::move(*code);
  add_entry(history.entry);
  add(std::move(caller), sites.only_site());
  return true;
}

bool GeneratorPath::follow(const ChainedFrame& base, const DataStack& data_stack) {
  while (frames_.size() < kMaxFrames) {
    const CallerLink link = link_of(reader_, frames_.back());
    if (is_called_by_base(base, link)) {
      add_entry(history_of(*frames_.back().code).entry);
      return true;
    }
    if (link.caller == base.address || data_stack.contains(link.caller)) return false;
    // A caller that does not fit has ended, and another generator has its address.
    if ((link.caller == 0 || !add_caller(link)) && !add_usual_caller()) return false;
  }
  return false;
}

bool GeneratorPath::trace(Address address, const ChainedFrame& base, const DataStack& data_stack, Address frame_slot) {
  frames_.clear();
  lacks_resumer_ = false;
  if (data_stack.contains(address)) {
    Read<ChainedFrame> frame = reader_.read(address);
    if (!frame || !frame->shown) return false;
    frames_.push_back(std::move(*frame));
    return follow(base, data_stack);
  }
  std::optional<ChainedFrame> frame = read_stopped(address);
  // In 3.11 and 3.12, `current_frame` lies on the C stack, and is overwritten soon after a generator has yielded.
  lacks_resumer_ = !frame && reader_.layout().thread.cframe && base.site().action == Action::Calls;
  if (!frame) return false;
  const bool is_studied = !is_running(*frame) && history_of(*frame->code).searches++ < kStudies;
  const std::optional<std::uint32_t> unit = is_running(*frame) ? frame->unit : only_line_of(*frame->code);
  add(std::move(*frame), unit);
  const bool is_found = follow(base, data_stack);
  if (is_studied) study_generator(reader_, address);
  if (is_found) return true;
  CallHistory& outermost = history_of(*frames_.back().code);
  lacks_resumer_ = base.site().action == Action::Calls && outermost.callers.only() == 0 && !outermost.callers.varies();
  if (lacks_resumer_ && outermost.searches++ < 4 * kStudies) study_running_generators(reader_, frame_slot, base);
  return false;
}

}  // namespace pystack::python
