#include "python/stack/generator_calls.h"

#include <utility>

#include "python/stack/call_check.h"
#include "python/stack/call_history.h"

namespace pystack::python {
namespace {

constexpr int kReadsOfStudy = 6;
constexpr int kLooksAtCurrentFrame = 16;
constexpr int kReadsOfUnnamedLine = 8;

void note_caller(const ChainedFrame& caller, const ChainedFrame& callee, std::optional<Address> entry) {
  CallHistory& history = history_of(*callee.code);
  history.callers.note(caller.code->address);
  history.entry = entry;
  if (is_generator(callee)) history_of(*caller.code).resumes_others = true;
}

void study_awaited(const FrameReader& reader, ChainedFrame frame) {
  const Layout& layout = reader.layout();
  for (int reads = 0; reads < kReadsOfStudy && !is_running(frame) && is_at_delegation(frame); ++reads) {
    const Address object = reader.operand(frame, -static_cast<int>(layout.generator.delegate_depth));
    std::optional<ChainedFrame> awaited =
        object == 0 ? std::nullopt : read_generator(reader, object + layout.generator.frame);
    if (!awaited || !are_still_there(reader, frame, *awaited, true)) return;
    frame.unit -= frame.code->sites[frame.unit - 1].action == Action::Resumes ? 1 : 2;
    note_call(reader, frame, *awaited, layout.frame.is_entry ? std::optional<Address>(0) : std::nullopt);
    frame = std::move(*awaited);
  }
}

}  // namespace

CallerLink link_of(const FrameReader& reader, const ChainedFrame& frame) {
  const Address previous = frame.words.previous;
  if (frame.called_from_c) return {previous, 0};
  if (previous == 0 || !reader.is_entry(previous)) return {previous, {}};
  return {get(reader.memory(), previous, reader.layout().frame.previous).value_or(0), previous};
}

std::optional<ChainedFrame> read_generator(const FrameReader& reader, Address address) {
  Read<ChainedFrame> frame = reader.read(address);
  if (!frame || !is_generator(*frame) || !frame->code->is_resumable) return std::nullopt;
  return std::move(*frame);
}

bool shows_call(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee) {
  const Action action = caller.site().action;
  if (!is_generator(callee))
    return action == Action::Calls && is_running(caller) && reader.refers_to(caller, reader.function_of(callee));
  if (action != Action::Resumes && !is_at_delegation(caller)) return false;
  // A slot that was popped is not cleared. But only a frame that resumes a generator directly saves where its slots
  // end.
  const Address generator = reader.generator_of(callee);
  const bool is_through_c =
      always_resumes_through_c(reader.layout()) || (is_running(callee) && link_of(reader, callee).entry);
  if (!is_through_c) return reader.has_operand(caller, generator, -2, -1);
  return (action != Action::Resumes || !reader.has_saved_stack_top(caller)) && reader.refers_to(caller, generator);
}

bool are_still_there(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee,
                     bool at_same_instruction) {
  PageCache& pages = reader.memory().pages();
  const auto& layout = reader.layout().frame;
  pages.forget();
  return get(pages, caller.address, layout.executable) == caller.words.executable &&
         (!at_same_instruction || get(pages, caller.address, layout.instruction) == caller.words.instruction) &&
         get(pages, callee.address, layout.executable) == callee.words.executable;
}

bool shows_resumption_through_c(const FrameReader& reader, const ChainedFrame& base, const ChainedFrame& generator,
                                const CallerLink& link) {
  if (link.caller != base.address || !link.entry || base.site().action != Action::Calls) return false;
  // A short loop is often back at the same instruction by chance. But then the true resumer is seen too, or the
  // bytecode names the generator on another line.
  const CallSites& sites = sites_of(reader.codes(), *base.code, *generator.code);
  if (sites.is_mentioned() && !sites.includes(*base.code, base.unit) &&
      !reader.refers_to(base, reader.generator_of(generator)))
    return false;
  CallerHistory& resumers = history_of(*generator.code).resumers;
  const Address instruction = base.words.instruction;
  if (resumers.varies() || (resumers.only() != 0 && resumers.only() != instruction)) return false;
  if (are_still_there(reader, base, generator, true)) resumers.note(instruction);
  return resumers.usual() == instruction;
}

bool may_be_on_line(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee) {
  const CallSites& sites = sites_of(reader.codes(), *caller.code, *callee.code);
  if (!sites.is_mentioned() || sites.includes(*caller.code, caller.unit)) return true;
  // A short loop is back at its slowest instruction in one read of three, and a line that passes once is learnt.
  const int reads = reader.refers_to(caller, reader.generator_of(callee)) ? 1 : kReadsOfUnnamedLine;
  for (int read = 0; read < reads; ++read) {
    if (!are_still_there(reader, caller, callee, true)) return false;
  }
  return true;
}

bool may_be_under(const FrameReader& reader, const ChainedFrame& resumer, const ChainedFrame& caller,
                  const ChainedFrame& callee) {
  if (is_steady_callee(caller, callee)) return true;
  for (const ChainedFrame* frame : {&caller, &resumer}) {
    if (sites_of(reader.codes(), *frame->code, *callee.code).is_mentioned()) return true;
  }
  for (int read = 0; read < kReadsOfUnnamedLine; ++read) {
    if (!are_still_there(reader, resumer, callee)) return false;
  }
  return true;
}

void note_call(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee,
               std::optional<Address> entry) {
  if (!is_generator(caller) && !is_generator(callee)) return;
  if (is_generator(callee) && caller.site().heap_calls < Site::kCallsToTrust) ++caller.site().heap_calls;
  if (is_generator(callee) && entry && caller.site().action == Action::Resumes) {
    if (const std::optional<std::int8_t> slot = reader.slot_of(caller, reader.generator_of(callee)))
      caller.site().generator_slot = *slot;
  }
  sites_of(reader.codes(), *caller.code, *callee.code).add(*caller.code, caller.unit);
  note_caller(caller, callee, entry);
}

bool note_link(const FrameReader& reader, const ChainedFrame& caller, const ChainedFrame& callee,
               std::optional<Address> entry) {
  const bool is_shown = shows_call(reader, caller, callee);
  CallSites& sites = sites_of(reader.codes(), *caller.code, *callee.code);
  if (is_shown && !sites.is_known_at(*caller.code, caller.unit) && are_still_there(reader, caller, callee, true))
    sites.add(*caller.code, caller.unit);
  if (sites.is_known()) note_caller(caller, callee, entry);
  return sites.is_known();
}

void study_generator(const FrameReader& reader, Address address) {
  Mirror nothing(reader.memory().pages());  // So that each read goes to the target, and none joins the thread's copy.
  const FrameReader prober(reader.layout(), nothing, reader.codes());
  for (int reads = 0; reads < kReadsOfStudy; ++reads) {
    nothing.pages().forget();
    std::optional<ChainedFrame> frame = read_generator(prober, address);
    if (!frame) continue;
    if (!is_running(*frame) && is_at_delegation(*frame)) return study_awaited(prober, std::move(*frame));
    const CallerLink link = link_of(prober, *frame);
    if (link.caller == 0) continue;
    if (const std::optional<ChainedFrame> caller = read_generator(prober, link.caller))
      note_link(prober, *caller, *frame, link.entry);
  }
}

void study_running_generators(const FrameReader& reader, Address frame_slot, const ChainedFrame& base) {
  Mirror nothing(reader.memory().pages());
  const FrameReader prober(reader.layout(), nothing, reader.codes());
  // Single words come sooner than pages.
  const auto word_at = [&](Address address) {
    Address word = 0;
    return nothing.pages().target().read_into(address, std::as_writable_bytes(std::span(&word, 1))) ? word : 0;
  };
  for (int reads = 0; reads < kLooksAtCurrentFrame; ++reads) {
    const Address address = word_at(frame_slot);
    const Address previous = word_at(address + reader.layout().frame.previous.offset);
    nothing.pages().forget();
    std::optional<ChainedFrame> frame = previous == 0 ? std::nullopt : read_generator(prober, address);
    if (!frame) continue;
    frame->words.previous = previous;
    const CallerLink link = link_of(prober, *frame);
    if (shows_resumption_through_c(prober, base, *frame, link)) note_call(reader, base, *frame, link.entry);
  }
}

}  // namespace pystack::python
