// Where a frame has no rule that works, its caller is guessed: by its prologue, by the frame pointer, or by a scan
// for a return address. A stack is full of dead return addresses, so a guess counts only if it follows a call that
// could have led here, and the rules lead on from it, through calls only, to the thread's first frame.
#include "native/unwinder.h"

#include "native/expression.h"

namespace pystack::native {
namespace {

using cpu::kFramePointer;

constexpr int kMaxTrialSteps = 1 << 20;  // For all the guesses of one stack.
constexpr int kMaxStackSwitches = 8;
constexpr int kMaxNestedGuesses = 2;

// So many sound steps make a guess likely, even if they end in code without rules.
constexpr int kConvincingSteps = 4;

// How far under its return address a function may have saved the frame pointer, in words.
constexpr std::size_t kMaxPushes = 16;

struct State {
  cpu::Registers registers;
  const Site* site = nullptr;
  bool is_return = false;
};

using Step = tl::expected<State, Lack>;

struct Guess {
  State caller;
  bool was_scanned;
};

class Unwinder {
 public:
  Unwinder(Sites& sites, const StackCopy& copy, NativeStack& stack) : sites_(sites), copy_(copy), stack_(stack) {}

  Stop run(const cpu::Registers& registers, bool can_get_registers) {
    State state{registers, sites_.find(registers.pc(), false)};
    stack_.met_unknown = state.site == nullptr;
    for (int switches = 0; stack_.frames.size() < kMaxNativeDepth && switches <= kMaxStackSwitches;) {
      const Address sp = state.registers.sp();
      stack_.frames.push_back({state.site, state.registers.pc(), sp, 0, false});
      if (is_outermost(state)) return Stop::Outermost;
      Step caller = step(state);
      // Some thread libraries end a stack with a null return address.
      if (caller && caller->is_return && caller->registers.pc() == 0) return Stop::Outermost;
      if (!caller || (caller->site == nullptr && caller->is_return)) {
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
  static bool has_row(const State& state) { return state.site != nullptr && state.site->row; }
  static bool is_outermost(const State& state) { return has_row(state) && state.site->row->is_outermost; }

  // The kernel returns from a handler to code that nothing has called.
  static bool is_plausible(const State& state) {
    return state.site != nullptr &&
           (!state.is_return || state.site->call || (has_row(state) && state.site->row->is_signal_frame));
  }

  Step step(const State& state) {
    if (!has_row(state)) return tl::make_unexpected(Lack{});
    const UnwindRow& row = *state.site->row;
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
      if (value && rule.is_in_memory) value = value_at(copy_, *value);
      if (!value && (rule.number == cpu::kProgramCounter || rule.number == cpu::kStackPointer)) TRY(value);
      value ? caller.registers.set(rule.number, *value) : caller.registers.forget(rule.number);
    }
    if (!caller.registers.has(cpu::kProgramCounter)) return tl::make_unexpected(Lack{});
    caller.site = sites_.find(caller.registers.pc(), caller.is_return);
    return caller;
  }

  // As `step`, with the frame pointer that the prologue suggests if we lack it.
  Step step_by_size(State state) {
    if (has_row(state) && state.site->frame_size != 0 && !state.registers.has(kFramePointer)) {
      const std::int64_t distance = state.site->frame_size - state.site->row->cfa_offset;
      state.registers.set(kFramePointer, state.registers.sp() + static_cast<Address>(distance));
    }
    return step(state);
  }

  tl::expected<Guess, Stop> recover(const State& state, const Step& failed, bool can_get_registers) {
    Stop stop = Stop::NoRule;
    if (failed) {
      stop = Stop::UnknownCode;
      stack_.met_unknown = true;
    } else if (failed.error().kind == Lack::Kind::Stack) {
      stack_.wanted = failed.error().address;
      return tl::make_unexpected(Stop::NeedsStack);
    } else if (failed.error().kind == Lack::Kind::Register) {
      const Step sized = step_by_size(state);
      if (sized && leads_out(*sized, 0, 0, can_get_registers)) return Guess{*sized, false};
      stop = Stop::NeedsRegister;
    }
    if (can_get_registers && !failed) return tl::make_unexpected(Stop::NeedsRegister);
    const std::optional<Guess> found = guess(state, kMaxNestedGuesses);
    if (!found) return tl::make_unexpected(stop);
    return *found;
  }

  // Whether the call before the caller's address could have led to the callee.
  bool may_have_called(const Site& caller, const Site* callee) {
    if (!caller.call) return caller.row && caller.row->is_signal_frame;
    if (*caller.call == 0) return true;
    const Site* goal = sites_.find(*caller.call, false);
    if (goal == nullptr || callee == nullptr) return false;
    if (goal->jump == 0) return goal->module == callee->module && goal->function_start == callee->function_start;
    // A library's entry may jump on to the variant for this CPU.
    goal = sites_.find(goal->jump, false);
    return goal != nullptr && goal->module == callee->module;
  }

  void note_shortage(Address address) {
    if (address >= copy_.part(0).end && address - copy_.part(0).end < kMaxScanSize) stack_.wanted = address;
  }

  // Whether the stack goes on soundly from here. A frame that ends at `record_end` must be one that keeps a frame
  // pointer: if not, the record there is the work of the function whose caller we are guessing.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  bool leads_out(State state, int guesses, Address record_end, bool may_lack_registers = false) {
    for (int steps = 0; trial_steps_++ < kMaxTrialSteps && is_plausible(state); ++steps) {
      if (is_outermost(state)) return true;
      if (!has_row(state)) return steps >= kConvincingSteps || guesses == 0 || guess(state, guesses - 1);
      const Step caller = step_by_size(state);
      if (!caller) {
        if (caller.error().kind == Lack::Kind::Stack) note_shortage(caller.error().address);
        return caller.error().kind == Lack::Kind::Register && (may_lack_registers || steps >= kConvincingSteps);
      }
      const UnwindRow& row = *state.site->row;
      if (row.is_signal_frame) return caller->site != nullptr;  // What lies beyond may be on another stack.
      if (caller->registers.sp() <= state.registers.sp()) return false;
      if (caller->registers.sp() == record_end && row.cfa_register != kFramePointer) return false;
      state = *caller;
    }
    return false;
  }

  // The caller, if the word at `slot` is its return address. Its frame pointer is still the callee's.
  std::optional<State> caller_at(const State& callee, Address slot) {
    State caller{callee.registers, nullptr, true};
    caller.registers.known &= 1U << kFramePointer;
    caller.registers.set(cpu::kProgramCounter, copy_.word(slot).value_or(0));
    caller.registers.set(cpu::kStackPointer, slot + kWord);
    caller.site = sites_.find(caller.registers.pc(), true);
    return is_plausible(caller) ? std::optional(caller) : std::nullopt;
  }

  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  std::optional<State> follow_frame_pointer(const State& state, int guesses) {
    const Address record = state.registers.values[kFramePointer];
    if (!state.registers.has(kFramePointer) || record < state.registers.sp()) return std::nullopt;
    note_shortage(record + kWord);
    std::optional<State> caller = caller_at(state, record + kWord);
    if (!caller) return std::nullopt;
    caller->registers.set(kFramePointer, copy_.word(record).value_or(0));
    return leads_out(*caller, guesses, 0) ? caller : std::nullopt;
  }

  // The callee may have left the frame pointer alone, or it or a further callee may have pushed it.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  bool find_frame_pointer(State& caller, int guesses, Address record_end) {
    if (leads_out(caller, guesses, record_end)) return true;
    const Address sp = caller.registers.sp();
    for (std::size_t pushes = 1; pushes <= kMaxPushes; ++pushes) {
      const Address pushed = copy_.word(sp - (pushes + 1) * kWord).value_or(0);
      if (pushed < sp || !copy_.word(pushed)) continue;
      caller.registers.set(kFramePointer, pushed);
      if (leads_out(caller, guesses, record_end)) return true;
    }
    caller.registers.forget(kFramePointer);
    return leads_out(caller, guesses, record_end);
  }

  // Hand-written code that goes on to align its stack keeps the old stack pointer in some register.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  std::optional<State> follow_prologue(const State& state, int guesses) {
    if (state.site == nullptr || state.site->row || state.site->frame_size <= 0) return std::nullopt;
    const Address sp = state.registers.sp();
    for (unsigned turn = 0; turn < cpu::kRegisterCount; ++turn) {
      const auto number = static_cast<unsigned>((cpu::kStackPointer + turn) % cpu::kRegisterCount);
      const Address base = state.registers.values[number];
      if (!state.registers.has(number) || base < sp || (turn > 0 && (cpu::kCalleeSaved >> number & 1) == 0)) continue;
      const Address slot = base + static_cast<Address>(state.site->frame_size) - kWord;
      note_shortage(slot);
      std::optional<State> caller = caller_at(state, slot);
      if (caller && find_frame_pointer(*caller, guesses, 0)) return caller;
    }
    return std::nullopt;
  }

  // A function that keeps no frame pointer leaves its caller's in place, and to follow that would skip frames. So
  // the stack under the record is scanned too.
  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
  std::optional<Guess> guess(const State& state, int guesses) {
    if (const std::optional<State> caller = follow_prologue(state, guesses)) return Guess{*caller, true};
    const Address sp = state.registers.sp();
    const std::optional<State> linked = follow_frame_pointer(state, guesses);
    const Address record_end = linked ? linked->registers.sp() : 0;
    const Address end = linked ? std::min(record_end - cpu::kFrameRecord, sp + kMaxScanSize) : sp + kMaxScanSize;
    for (Address slot = sp; slot < end && trial_steps_++ < kMaxTrialSteps; slot += kWord) {
      if (!copy_.word(slot)) {
        note_shortage(slot);
        break;
      }
      std::optional<State> caller = caller_at(state, slot);
      if (caller && may_have_called(*caller->site, state.site) && find_frame_pointer(*caller, guesses, record_end)) {
        return Guess{*caller, true};
      }
    }
    if (!linked) return std::nullopt;
    return Guess{*linked, !may_have_called(*linked->site, state.site)};
  }

  Sites& sites_;
  const StackCopy& copy_;
  NativeStack& stack_;
  int trial_steps_ = 0;
};

}  // namespace

void unwind(Sites& sites, const cpu::Registers& registers, const StackCopy& copy, bool can_get_registers,
            NativeStack& stack) {
  stack.frames.clear();
  stack.wanted = 0;
  stack.stop = Unwinder(sites, copy, stack).run(registers, can_get_registers);
}

}  // namespace pystack::native
