#include "native/expression.h"

#include <dwarf.h>

#include <algorithm>

namespace pystack::native {
namespace {

constexpr int kMaxSteps = 1024;

const auto kBadRule = tl::make_unexpected(Lack{});

Value combine(std::uint8_t code, std::uint64_t a, std::uint64_t b) {
  const auto signed_a = static_cast<std::int64_t>(a);
  const auto signed_b = static_cast<std::int64_t>(b);
  switch (code) {
    case DW_OP_and: return a & b;
    case DW_OP_or: return a | b;
    case DW_OP_xor: return a ^ b;
    case DW_OP_plus: return a + b;
    case DW_OP_minus: return a - b;
    case DW_OP_mul: return a * b;
    case DW_OP_div:
      return b == 0 ? Value(kBadRule) : signed_b == -1 ? 0 - a : static_cast<Address>(signed_a / signed_b);
    case DW_OP_mod: return b == 0 ? Value(kBadRule) : a % b;
    case DW_OP_shl: return b < 64 ? a << b : 0;
    case DW_OP_shr: return b < 64 ? a >> b : 0;
    case DW_OP_shra: return signed_a >> std::min<std::uint64_t>(b, 63);
    case DW_OP_eq: return a == b;
    case DW_OP_ne: return a != b;
    case DW_OP_lt: return signed_a < signed_b;
    case DW_OP_le: return signed_a <= signed_b;
    case DW_OP_gt: return signed_a > signed_b;
    case DW_OP_ge: return signed_a >= signed_b;
    default: return kBadRule;
  }
}

class Machine {
 public:
  Machine(const cpu::Registers& registers, Address cfa, const StackCopy& stack)
      : registers_(registers), cfa_(cfa), stack_(stack) {}

  Value run(const Expression& expression) {
    auto next = expression.begin();
    for (int steps = 0; next != expression.end(); ++steps) {
      if (steps == kMaxSteps || has_failed_) return kBadRule;
      const Operation& operation = *next++;
      if (operation.code != DW_OP_skip && operation.code != DW_OP_bra) {
        TRY(perform(operation));
      } else if (operation.code == DW_OP_skip || pop() != 0) {
        const std::uint64_t goal =
            operation.position + 3 + static_cast<Address>(static_cast<std::int16_t>(operation.first));
        next = std::find_if(expression.begin(), expression.end(),
                            [&](const Operation& other) { return other.position == goal; });
        if (next == expression.end() && goal <= expression.back().position) return kBadRule;
      }
    }
    const std::uint64_t result = pop();
    return has_failed_ ? Value(kBadRule) : result;
  }

 private:
  std::uint64_t peek(std::uint64_t depth) {
    has_failed_ = has_failed_ || depth >= size_;
    return has_failed_ ? 0 : values_[size_ - 1 - depth];
  }

  std::uint64_t pop() {
    const std::uint64_t value = peek(0);
    if (!has_failed_) --size_;
    return value;
  }

  Value push(Value value) {
    has_failed_ = has_failed_ || size_ == values_.size();
    if (value && !has_failed_) values_[size_++] = *value;
    return value;
  }

  Value push_register(std::uint64_t number, std::uint64_t offset) {
    return push(value_of(registers_, number).map([&](std::uint64_t value) { return value + offset; }));
  }

  // Moves the top value down under so many others.
  Value sink(std::size_t depth) {
    const std::uint64_t value = peek(depth);
    if (!has_failed_) std::rotate(&values_[size_ - 1 - depth], &values_[size_ - 1], values_.data() + size_);
    return value;
  }

  Value perform(const Operation& operation) {
    const std::uint8_t code = operation.code;
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31) return push(code - DW_OP_lit0);
    if (code >= DW_OP_const1u && code <= DW_OP_consts) return push(operation.first);
    if (code >= DW_OP_breg0 && code <= DW_OP_breg31)
      return push_register(code - unsigned{DW_OP_breg0}, operation.first);
    switch (code) {
      case DW_OP_bregx: return push_register(operation.first, operation.second);
      case DW_OP_call_frame_cfa: return push(cfa_);
      case DW_OP_nop: return 0;
      case DW_OP_dup: return push(peek(0));
      case DW_OP_over: return push(peek(1));
      case DW_OP_pick: return push(peek(operation.first));
      case DW_OP_drop: return pop();
      case DW_OP_swap: return sink(1);
      case DW_OP_rot: return sink(2);
      case DW_OP_deref: return push(value_at(stack_, pop()));
      case DW_OP_deref_size:
        return push(value_at(stack_, pop()).map([&](std::uint64_t word) {
          return operation.first < kWord ? word & ((std::uint64_t{1} << 8 * operation.first) - 1) : word;
        }));
      case DW_OP_plus_uconst: return push(pop() + operation.first);
      case DW_OP_not: return push(~pop());
      case DW_OP_neg: return push(0 - pop());
      case DW_OP_abs: return push(static_cast<std::int64_t>(peek(0)) < 0 ? 0 - pop() : pop());
      default: break;
    }
    const std::uint64_t second = pop();
    return push(combine(code, pop(), second));
  }

  const cpu::Registers& registers_;
  Address cfa_;
  const StackCopy& stack_;
  std::array<std::uint64_t, 64> values_{};
  std::size_t size_ = 0;
  bool has_failed_ = false;
};

}  // namespace

Value evaluate(const Expression& expression, const cpu::Registers& registers, Address cfa, const StackCopy& stack) {
  return Machine(registers, cfa, stack).run(expression);
}

}  // namespace pystack::native
