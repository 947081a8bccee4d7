// If a frame has no usable unwind rule, its caller is guessed: from the prologue, from the frame pointer, or by
// scanning the stack for a return address. A stack is full of stale return addresses, so a guess counts only if it
// follows a call that could have led to this frame, and unwinding from it passes only through calls and reaches the
// thread's first frame.
//
// On x86-64 a call pushes its return address, so the caller's frame begins just above that. On a CPU with a link
// register, a function saves the address anywhere in its frame or not at all, so the caller's stack pointer has to be
// searched for too.
#include "native/unwinder.h"

#include <algorithm>

#include "native/expression.h"

namespace pystack::native {
namespace {

using cpu::kFramePointer;

constexpr int kMaxTrialSteps = 1 << 20;  // For all the guesses of one stack.
constexpr int kMaxStackSwitches = 8;
constexpr int kMaxNestedGuesses = 2;

// After this many valid steps a guess is accepted, even if the steps end in code without unwind rules.
constexpr int kConvincingSteps = 4;

// How far under its return address a function may have saved the frame pointer, in words.
constexpr std::size_t kMaxPushes = 16;

// With a link register: how far above the last known address of a frame we search for the caller's stack pointer, in
// steps of `kStackAlignment`.
constexpr std::size_t kMaxUnseenFrame = 8 << 10;
constexpr std::size_t kStackAlignment = 16;

struct State {
  cpu::Registers registers;
  const AddressInfo* info = nullptr;
  bool is_return = false;
};

using Step = tl::expected<State, RuleError>;

struct Guess {
  State caller;
  bool was_scanned;
};

SavedRegisters saved_of(const cpu::Registers& registers) {
  SavedRegisters saved{};
  std::uint64_t left = cpu::kCalleeSaved;
  for (std::uint64_t& value : saved) {
    const auto number = static_cast<unsigned>(std::countr_zero(left));
    if (registers.has(number)) value = registers.values[number];
    left &= left - 1;
  }
  return saved;
}

class Unwinder {
 public:
  Unwinder(AddressResolver& resolver, const StackCopy& copy, NativeStack& stack)
      : resolver_(resolver),
        copy_(copy),
        stack_(stack),
        last_code_(cpu::kHasLinkRegister ? resolver.last_address() : 0) {}

  Stop run(const cpu::Registers& registers, bool can_get_registers) {
    State state{registers, resolver_.find(registers.pc(), false)};
    stack_.met_unknown = state.info == nullptr;
    for (int switches = 0; stack_.frames.size() < kMaxNativeDepth && switches <= kMaxStackSwitches;) {
      const Address sp = state.registers.sp();
      stack_.frames.push_back({state.info, state.registers.pc(), sp, 0, false, saved_of(state.registers)});
      if (is_outermost(state)) return Stop::Outermost;
      Step caller = step(state);
      // Some thread libraries end a stack with a null return address.
      if (caller && caller->is_return && caller->registers.pc() == 0) return Stop::Outermost;
      if (!caller || (caller->info == nullptr && caller->is_return)) {
        const tl::expected<Guess, Stop> found = recover(state, caller, can_get_registers);
        if (!found) return found.error();
        caller = found->caller;
        stack_.frames.back().was_scanned = found->was_scanned;
      }
      state = *caller;
      stack_.frames.back().cfa = state.registers.sp();
      if (state.registers.sp() <= sp) ++switches;
    }
    return Stop::TooDeep;
  }

 private:
  static bool has_row(const State& state) { return state.info != nullptr && state.info->row; }
  static bool is_outermost(const State& state) { return has_row(state) && state.info->row->is_outermost; }

  // A return address must follow a call, except for the signal trampoline, which nothing has called.
  static bool is_plausible(const State& state) {
    return state.info != nullptr &&
           (!state.is_return || state.info->call || (has_row(state) && state.info->row->is_signal_frame));
  }

  Step step(const State& state) {
    if (!has_row(state)) return tl::make_unexpected(RuleError{});
    const UnwindRow& row = *state.info->row;
    const cpu::Registers& registers = state.registers;
    TRY_SET(const Address base, row.cfa_expression.empty() ? value_of(registers, row.cfa_register)
                                                           : evaluate(row.cfa_expression, registers, 0, copy_));
    const Address cfa = base + static_cast<Address>(row.cfa_offset);
    State caller{registers, nullptr, !row.is_signal_frame};
    caller.registers.known &= cpu::kCalleeSaved;
    caller.registers.set(cpu::kStackPointer, cfa);
    for (const UnwindRow::Rule& rule : row.rules) {
      Value value = rule.expression.empty() ? cfa + static_cast<Address>(rule.offset)
                                            : evaluate(rule.expression, registers, cfa, copy_);
      // Compilers leave the rule for a register in place after the epilogue has popped it. A kernel's sample has
      // nothing below the stack pointer, and the register holds the caller's value again.
      const bool is_popped = value && rule.is_in_memory && *value < registers.sp() && !copy_.word(*value);
      if (is_popped && rule.number != cpu::kProgramCounter && rule.number != cpu::kStackPointer) continue;
      if (value && rule.is_in_memory) value = value_at(copy_, *value);
      if (!value && (rule.number == cpu::kProgramCounter || rule.number == cpu::kStackPointer)) TRY(value);
      value ? caller.registers.set(rule.number, *value) : caller.registers.forget(rule.number);
    }
    if (!caller.registers.has(cpu::kProgramCounter)) return tl::make_unexpected(RuleError{});
    resolve_pc(caller);
    return caller;
  }

  void resolve_pc(State& caller) {
    if (caller.is_return) {
      caller.registers.set(cpu::kProgramCounter, cpu::without_signature(caller.registers.pc(), last_code_));
    }
    caller.info = resolver_.find(caller.registers.pc(), caller.is_return);
  }

  // Like `step`, but if we lack the frame pointer, derives it from the frame size that the prologue gave.
  Step step_by_size(State state) {
    if (has_row(state) && state.info->frame_size != 0 && !state.registers.has(kFramePointer)) {
      const std::int64_t distance = state.info->frame_size - state.info->row->cfa_offset;
      state.registers.set(kFramePointer, state.registers.sp() + static_cast<Address>(distance));
    }
    return step(state);
  }

  tl::expected<Guess, Stop> recover(const State& state, const Step& failed, bool can_get_registers) {
    Stop stop = Stop::NoRule;
    if (failed) {
      stop = Stop::UnknownCode;
      stack_.met_unknown = true;
    } else if (failed.error().kind == RuleError::Kind::Stack) {
      stack_.wanted = failed.error().address;
      return tl::make_unexpected(Stop::NeedsStack);
    } else if (failed.error().kind == RuleError::Kind::Register) {
      const Step sized = step_by_size(state);
      if (sized && reaches_root(*sized, 0, 0, can_get_registers)) return Guess{*sized, false};
      stop = Stop::NeedsRegister;
    }
    if (can_get_registers && !failed) return tl::make_unexpected(Stop::NeedsRegister);
    if (stop == Stop::NeedsRegister && keeps_return_in_register(state)) return pass_unknown_caller(state);
    const std::optional<Guess> found = guess(state, kMaxNestedGuesses);
    if (!found) return tl::make_unexpected(stop);
    return *found;
  }

  // Whether the call before the caller's address could have led to the callee.
  bool may_have_called(const AddressInfo& caller, const AddressInfo* callee) {
    if (!caller.call) return caller.row && caller.row->is_signal_frame;
    if (*caller.call == 0) return true;
    const AddressInfo* goal = resolver_.find(*caller.call, false);
    if (goal == nullptr || callee == nullptr) return false;
    if (goal->jump == 0) return goal->module == callee->module && goal->function_start == callee->function_start;
    // An exported function may jump on to a variant for this CPU, so any function of that library is accepted.
    goal = resolver_.find(goal->jump, false);
    return goal != nullptr && goal->module == callee->module;
  }

  void note_missing_stack(Address address) {
    if (address >= copy_.part(0).end && address - copy_.part(0).end < kMaxScanSize) stack_.wanted = address;
  }

  // Validates a guess: whether unwinding from `state` leads plausibly to the thread's first frame. A frame that ends at
  // `record_end` must be one that keeps a frame pointer. If it does not, the frame record there belongs to the function
  // whose caller we are guessing, and the guess is wrong.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  bool reaches_root(State state, int guesses, Address record_end, bool may_lack_registers = false) {
    for (int steps = 0; trial_steps_++ < kMaxTrialSteps && is_plausible(state); ++steps) {
      if (is_outermost(state)) return true;
      if (!has_row(state)) return steps >= kConvincingSteps || guesses == 0 || guess(state, guesses - 1);
      const Step caller = step_by_size(state);
      if (!caller) {
        if (caller.error().kind == RuleError::Kind::Stack) note_missing_stack(caller.error().address);
        return caller.error().kind == RuleError::Kind::Register && (may_lack_registers || steps >= kConvincingSteps);
      }
      const UnwindRow& row = *state.info->row;
      if (row.is_signal_frame) return caller->info != nullptr;  // What lies beyond may be on another stack.
      if (caller->registers.sp() <= state.registers.sp()) return false;
      if (caller->registers.sp() == record_end && row.cfa_register != kFramePointer) return false;
      state = *caller;
    }
    return false;
  }

  // A candidate caller with this return address and stack pointer, and the callee's frame pointer. Nullopt if
  // implausible.
  std::optional<State> caller_with(const State& callee, Address return_address, Address sp) {
    State caller{callee.registers, nullptr, true};
    caller.registers.known &= 1U << kFramePointer;
    caller.registers.set(cpu::kProgramCounter, return_address);
    caller.registers.set(cpu::kStackPointer, sp);
    resolve_pc(caller);
    return is_plausible(caller) ? std::optional(caller) : std::nullopt;
  }

  // The caller, if the word at `slot` is its return address.
  std::optional<State> caller_at(const State& callee, Address slot) {
    return caller_with(callee, copy_.word(slot).value_or(0), slot + kWord);
  }

  static const UnwindRow::Rule* rule_of(const State& state, unsigned number) {
    if (!has_row(state)) return nullptr;
    const std::vector<UnwindRow::Rule>& rules = state.info->row->rules;
    const auto rule = std::find_if(rules.begin(), rules.end(), [&](const auto& next) { return next.number == number; });
    return rule == rules.end() ? nullptr : &*rule;
  }

  static bool keeps_return_in_register(const State& state) {
    const UnwindRow::Rule* rule = cpu::kHasLinkRegister ? rule_of(state, cpu::kProgramCounter) : nullptr;
    return rule != nullptr && !rule->is_in_memory;
  }

  // The function's stack pointer, assuming that the frame pointer points to its own frame record. 0 if it has no
  // record.
  static Address stack_pointer_by_record(const State& state) {
    const UnwindRow::Rule* link = rule_of(state, kFramePointer);
    const UnwindRow::Rule* back = rule_of(state, cpu::kProgramCounter);
    if (link == nullptr || back == nullptr || back->offset - link->offset != static_cast<std::int64_t>(kWord) ||
        state.info->row->cfa_register != cpu::kStackPointer || !state.registers.has(kFramePointer)) {
      return 0;
    }
    return state.registers.values[kFramePointer] - static_cast<Address>(link->offset + state.info->row->cfa_offset);
  }

  // Like `reaches_root`, for a caller whose real stack pointer may be higher than the one in `caller`, which is then
  // corrected. With `only_linked`, only the value that follows from the frame pointer is tried.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  bool place_frame(State& caller, int guesses, bool only_linked = false) {
    const Address lowest = (caller.registers.sp() + kStackAlignment - 1) / kStackAlignment * kStackAlignment;
    const auto fits = [&](Address sp) {  // NOLINT(misc-no-recursion)
      caller.registers.set(cpu::kStackPointer, sp);
      return sp >= lowest && reaches_root(caller, guesses, 0);
    };
    if (!has_row(caller) || caller.info->row->cfa_register != cpu::kStackPointer || is_outermost(caller)) {
      return fits(lowest);
    }
    if (fits(stack_pointer_by_record(caller))) return true;
    for (Address sp = lowest; !only_linked && sp < lowest + kMaxUnseenFrame && copy_.word(sp); sp += kStackAlignment) {
      if (fits(sp)) return true;
    }
    return false;
  }

  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  std::optional<State> follow_frame_pointer(const State& state, int guesses) {
    const Address record = state.registers.values[kFramePointer];
    if (!state.registers.has(kFramePointer) || record < state.registers.sp()) return std::nullopt;
    note_missing_stack(record + kWord);
    std::optional<State> caller = caller_at(state, record + kWord);
    if (!caller) return std::nullopt;
    caller->registers.set(kFramePointer, copy_.word(record).value_or(0));
    const bool is_sound = cpu::kHasLinkRegister ? place_frame(*caller, guesses) : reaches_root(*caller, guesses, 0);
    return is_sound ? caller : std::nullopt;
  }

  // Until a function makes a call, the link register points into its caller. Afterwards it points into the function
  // itself.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  std::optional<State> follow_link_register(const State& state, int guesses) {
    if (state.is_return || !state.registers.has(cpu::kReturnAddress)) return std::nullopt;
    std::optional<State> caller = caller_with(state, state.registers.values[cpu::kReturnAddress], state.registers.sp());
    if (!caller) return std::nullopt;
    const AddressInfo& info = *caller->info;
    const bool may_be_itself =
        state.info != nullptr && info.module == state.info->module && info.function_start == state.info->function_start;
    // If the function has already saved that address in its frame record, following the record is more reliable.
    const std::optional<State> linked = caller_at(state, state.registers.values[kFramePointer] + kWord);
    if (may_be_itself || (linked && linked->info == &info)) return std::nullopt;
    return place_frame(*caller, guesses) ? caller : std::nullopt;
  }

  // Whether the return address at `slot` seems to belong to a stale frame record, one that is not in the frame
  // pointer's chain.
  [[nodiscard]] bool ends_other_record(const State& state, Address slot) const {
    const Address link = copy_.word(slot - kWord).value_or(0);
    return link > slot && copy_.word(link) && link != state.registers.values[kFramePointer];
  }

  // A function that saves its return address usually saves the frame pointer just under it.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  bool place_scanned_frame(State& caller, Address slot, int guesses) {
    State linked = caller;
    linked.registers.set(kFramePointer, copy_.word(slot - kWord).value_or(0));
    if (!place_frame(linked, guesses, true)) return place_frame(caller, guesses);
    caller = linked;
    return true;
  }

  // This function's return address is only in the link register, which we lack. The caller is shown as unknown code
  // instead of being omitted, and unwinding continues from the caller's frame record.
  static tl::expected<Guess, Stop> pass_unknown_caller(const State& state) {
    const UnwindRow& row = *state.info->row;
    if (row.cfa_register != cpu::kStackPointer || !row.cfa_expression.empty()) {
      return tl::make_unexpected(Stop::NeedsRegister);
    }
    const Address sp = state.registers.sp() + static_cast<Address>(row.cfa_offset);
    return Guess{{cpu::registers_at(0, sp), nullptr, true}, false};
  }

  // Finds the caller's frame pointer. Either the callee left the register unchanged, or it or a deeper callee pushed
  // it.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  bool find_frame_pointer(State& caller, int guesses, Address record_end) {
    if (reaches_root(caller, guesses, record_end)) return true;
    const Address sp = caller.registers.sp();
    for (std::size_t pushes = 1; pushes <= kMaxPushes; ++pushes) {
      const Address pushed = copy_.word(sp - (pushes + 1) * kWord).value_or(0);
      if (pushed < sp || !copy_.word(pushed)) continue;
      caller.registers.set(kFramePointer, pushed);
      if (reaches_root(caller, guesses, record_end)) return true;
    }
    caller.registers.forget(kFramePointer);
    return reaches_root(caller, guesses, record_end);
  }

  // Finds the return address by the frame size from the prologue. Hand-written code that then realigns its stack keeps
  // the old stack pointer in a callee-saved register, so each of those is tried as the base too.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  std::optional<State> follow_prologue(const State& state, int guesses) {
    if (state.info == nullptr || state.info->row || state.info->frame_size <= 0) return std::nullopt;
    const Address sp = state.registers.sp();
    for (unsigned turn = 0; turn < cpu::kRegisterCount; ++turn) {
      const auto number = static_cast<unsigned>((cpu::kStackPointer + turn) % cpu::kRegisterCount);
      const Address base = state.registers.values[number];
      if (!state.registers.has(number) || base < sp || (turn > 0 && (cpu::kCalleeSaved >> number & 1) == 0)) continue;
      const Address slot = base + static_cast<Address>(state.info->frame_size) - kWord;
      note_missing_stack(slot);
      std::optional<State> caller = caller_at(state, slot);
      if (caller && find_frame_pointer(*caller, guesses, 0)) return caller;
    }
    return std::nullopt;
  }

  // A function without a frame pointer leaves its caller's in the register, and following that would skip frames. So
  // the stack below the frame record is scanned too.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  std::optional<Guess> guess(const State& state, int guesses) {
    const std::optional<State> nearest =
        cpu::kHasLinkRegister ? follow_link_register(state, guesses) : follow_prologue(state, guesses);
    if (nearest) return Guess{*nearest, true};
    const Address sp = state.registers.sp();
    const std::optional<State> linked = follow_frame_pointer(state, guesses);
    const Address record_end = linked ? state.registers.values[kFramePointer] + cpu::kFrameRecord : 0;
    const bool is_unknown = state.info == nullptr && state.is_return;
    const Address end = linked ? std::min(record_end - cpu::kFrameRecord, sp + kMaxScanSize) : sp + kMaxScanSize;
    for (Address slot = sp; slot < end && trial_steps_++ < kMaxTrialSteps; slot += kWord) {
      if (!copy_.word(slot)) {
        note_missing_stack(slot);
        break;
      }
      std::optional<State> caller = caller_at(state, slot);
      if (!caller || !(is_unknown || may_have_called(*caller->info, state.info))) continue;
      const bool is_sound = cpu::kHasLinkRegister ? !(linked && ends_other_record(state, slot)) &&
                                                        place_scanned_frame(*caller, slot, guesses)
                                                  : find_frame_pointer(*caller, guesses, record_end);
      if (is_sound) return Guess{*caller, true};
    }
    if (!linked) return std::nullopt;
    return Guess{*linked, !may_have_called(*linked->info, state.info)};
  }

  AddressResolver& resolver_;
  const StackCopy& copy_;
  NativeStack& stack_;
  Address last_code_;
  int trial_steps_ = 0;
};

}  // namespace

void unwind(AddressResolver& resolver, const cpu::Registers& registers, const StackCopy& copy, bool can_get_registers,
            NativeStack& stack) {
  stack.frames.clear();
  stack.wanted = 0;
  stack.stop = Unwinder(resolver, copy, stack).run(registers, can_get_registers);
}

}  // namespace pystack::native
