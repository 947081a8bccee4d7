#include "python/inspect/await_chain.h"

#include "base/cycle_guard.h"

namespace pystack::python {

Read<LiveFrame> read_suspended_frame(const Variables& variables, Address address) {
  const Layout& layout = variables.objects().layout();
  const std::byte* header = variables.objects().memory().view(address, layout.frame.header_size);
  if (header == nullptr) return fail(Fault::Unmapped);
  const Address code = layout.untagged(load(header, layout.frame.executable));
  const Address instruction = load(header, layout.frame.instruction);
  const std::int32_t bytecode_index = load(header, layout.frame.bytecode_index);
  const std::int32_t step = load(header, layout.frame.last_instruction);

  LiveFrame frame{address, {}, 0, layout.has_data_stack() ? instruction : static_cast<Address>(step)};
  TRY_SET(frame.code, variables.codes().find(code));
  if (layout.has_data_stack()) {
    TRY_SET(frame.unit, variables.codes().unit_at(*frame.code, instruction, bytecode_index));
  } else {
    TRY_SET(frame.unit, variables.codes().unit_of_step(*frame.code, step));
  }
  return frame;
}

AwaitChains::Kind AwaitChains::kind_of(Address object) {
  const auto [entry, is_new] = kinds_.try_emplace(objects_.type_of(object), Kind::Other);
  if (!is_new) return entry->second;
  const std::string name = objects_.name_of_type(entry->first);
  Kind& kind = entry.value();
  if (name == "coroutine" || name == "async_generator") kind = Kind::Coroutine;
  if (name == "generator") kind = Kind::Generator;
  for (const char* wrapper :
       {"coroutine_wrapper", "async_generator_asend", "async_generator_athrow", "anext_awaitable"}) {
    if (name == wrapper) kind = Kind::Wrapper;
  }
  if (name == "_GeneratorWrapper" || name == "CoroWrapper") kind = Kind::PythonWrapper;
  if (name.starts_with("_cython_") && name.ends_with(".coroutine")) kind = Kind::Compiled;
  return kind;
}

Address AwaitChains::unwrap(Address object, Kind kind) {
  if (kind == Kind::Wrapper) return objects_.first_member(object);
  if (kind == Kind::Compiled) return objects_.follow(object, "cr_await");
  const Address wrapped = objects_.follow(object, "_GeneratorWrapper__wrapped");
  return wrapped != 0 ? wrapped : objects_.follow(object, "gen");
}

Address AwaitChains::frame_of(Address object) {
  if (kind_of(object) == Kind::PythonWrapper) object = unwrap(object, Kind::PythonWrapper);
  if (const Kind kind = kind_of(object); kind != Kind::Coroutine && kind != Kind::Generator) return 0;
  const auto& layout = layout_.generator;
  return layout.frame_object ? objects_.member(object, layout.frame_object) : object + layout.frame;
}

// From `gi_frame_state` or, before 3.11, from `gi_frame` and that frame's state and `f_lasti`.
AwaitChains::Phase AwaitChains::phase_of(Address generator, Address frame) {
  const auto& layout = layout_.generator;
  if (layout.frame_object) {
    if (read_set_.word(objects_, generator + layout.frame_object.offset) == 0) return Phase::Finished;
    const auto state = static_cast<std::int8_t>(read_set_.word(objects_, frame + layout_.frame.state.offset));
    const auto step =
        static_cast<std::int32_t>(read_set_.word(objects_, frame + layout_.frame.last_instruction.offset));
    if (state == layout_.frame.executing) return Phase::Executing;
    return step < 0 ? Phase::Created : Phase::Suspended;
  }
  const auto state = static_cast<std::int8_t>(read_set_.word(objects_, generator + layout.state.offset));
  read_set_.word(objects_, frame + layout_.frame.instruction.offset);
  if (state >= layout.executing) return state == layout.executing ? Phase::Executing : Phase::Finished;
  if (state <= layout.created) return Phase::Created;
  return layout.delegating && state >= *layout.delegating ? Phase::Delegating : Phase::Suspended;
}

// Whether the frame is suspended in an `await` or a `yield from`, in versions without `FRAME_SUSPENDED_YIELD_FROM`.
// Before 3.11, `f_lasti` is then just before the `YIELD_FROM`. Later, `prev_instr` is at the yield just after the
// `SEND`.
bool AwaitChains::stands_in_await(const LiveFrame& frame, Kind kind) const {
  if (layout_.generator.delegating) return false;
  const std::size_t unit = layout_.generator.frame_object ? frame.unit + 1 : frame.unit - std::size_t{1};
  const Action action = unit < frame.code->unit_count() ? frame.code->sites[unit].action : Action::Other;
  return action == Action::Resumes || (action == Action::Unknown && kind == Kind::Coroutine);
}

// As `_PyGen_yf`: the awaited object is at or near the top of the suspended frame's value stack.
Address AwaitChains::delegate_of(const LiveFrame& frame) {
  const auto& layout = layout_.frame;
  const auto words = [&](Field<std::int32_t> field) {
    return kWord * static_cast<Address>(get(objects_.memory(), frame.address, field).value_or(0));
  };
  const Address first = variables_.first_operand(frame);
  Address end = objects_.member(frame.address, layout.stack_pointer ? layout.stack_pointer : layout.stack_end);
  if (layout.stack_top) end = frame.address + layout.variables + words(layout.stack_top);
  if (layout.stack_depth) end = first + words(layout.stack_depth);
  const Address slot = end - kWord * layout_.generator.delegate_depth;
  return slot - first < frame.code->stack_size ? layout_.untagged(read_set_.word(objects_, slot)) : 0;
}

AwaitChains::End AwaitChains::follow(Address awaitable, std::vector<LiveFrame>& frames) {
  CycleGuard guard;
  for (std::size_t depth = 0; awaitable != 0 && depth < kMaxDepth && !guard.has_looped(awaitable); ++depth) {
    const Kind kind = kind_of(awaitable);
    if (kind == Kind::Other) return objects_.type_of(awaitable) != 0 ? End::Suspended : End::Broken;
    if (kind != Kind::Coroutine && kind != Kind::Generator) {
      awaitable = unwrap(awaitable, kind);
      if (awaitable == 0) return End::Suspended;
      continue;
    }
    const Address address = frame_of(awaitable);
    const Phase phase = phase_of(awaitable, address);
    if (phase == Phase::Finished) return End::Suspended;
    read_set_.word(objects_, address + layout_.frame.executable.offset);
    Read<LiveFrame> frame = read_suspended_frame(variables_, address);
    if (!frame) return End::Broken;
    frames.push_back(std::move(*frame));
    if (phase == Phase::Executing) return End::Executing;
    const bool delegates =
        phase == Phase::Delegating || (phase == Phase::Suspended && stands_in_await(frames.back(), kind));
    if (!delegates) return End::Suspended;
    awaitable = delegate_of(frames.back());
  }
  return End::Broken;
}

}  // namespace pystack::python
