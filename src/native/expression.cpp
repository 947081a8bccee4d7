#include "native/expression.h"

#include <algorithm>

namespace pystack::native {
namespace {

// The `DW_OP_` codes of DWARF 5, section 7.7.1. Not every system has a dwarf.h.
constexpr std::uint8_t kDeref = 0x06, kConst1u = 0x08, kConsts = 0x11, kDup = 0x12, kDrop = 0x13, kOver = 0x14,
                       kPick = 0x15, kSwap = 0x16, kRot = 0x17, kAbs = 0x19, kAnd = 0x1A, kDiv = 0x1B, kMinus = 0x1C,
                       kMod = 0x1D, kMul = 0x1E, kNeg = 0x1F, kNot = 0x20, kOr = 0x21, kPlus = 0x22, kPlusUconst = 0x23,
                       kShl = 0x24, kShr = 0x25, kShra = 0x26, kXor = 0x27, kBra = 0x28, kEq = 0x29, kGe = 0x2A,
                       kGt = 0x2B, kLe = 0x2C, kLt = 0x2D, kNe = 0x2E, kSkip = 0x2F, kLit0 = 0x30, kLit31 = 0x4F,
                       kBreg0 = 0x70, kBreg31 = 0x8F, kBregx = 0x92, kDerefSize = 0x94, kNop = 0x96,
                       kCallFrameCfa = 0x9C;

constexpr int kMaxSteps = 1024;

const auto kBadRule = tl::make_unexpected(RuleError{});

Value combine(std::uint8_t code, std::uint64_t a, std::uint64_t b) {
  const auto signed_a = static_cast<std::int64_t>(a);
  const auto signed_b = static_cast<std::int64_t>(b);
  switch (code) {
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kPlus: return a + b;
    case kMinus: return a - b;
    case kMul: return a * b;
    case kDiv: return b == 0 ? Value(kBadRule) : signed_b == -1 ? 0 - a : static_cast<Address>(signed_a / signed_b);
    case kMod: return b == 0 ? Value(kBadRule) : a % b;
    case kShl: return b < 64 ? a << b : 0;
    case kShr: return b < 64 ? a >> b : 0;
    case kShra: return signed_a >> std::min<std::uint64_t>(b, 63);
    case kEq: return a == b;
    case kNe: return a != b;
    case kLt: return signed_a < signed_b;
    case kLe: return signed_a <= signed_b;
    case kGt: return signed_a > signed_b;
    case kGe: return signed_a >= signed_b;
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
      if (operation.code != kSkip && operation.code != kBra) {
        TRY(perform(operation));
      } else if (operation.code == kSkip || pop() != 0) {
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

  // Moves the top value below the next `depth` values.
  Value sink(std::size_t depth) {
    const std::uint64_t value = peek(depth);
    if (!has_failed_) std::rotate(&values_[size_ - 1 - depth], &values_[size_ - 1], values_.data() + size_);
    return value;
  }

  Value perform(const Operation& operation) {
    const std::uint8_t code = operation.code;
    if (code >= kLit0 && code <= kLit31) return push(code - kLit0);
    if (code >= kConst1u && code <= kConsts) return push(operation.first);
    if (code >= kBreg0 && code <= kBreg31) return push_register(code - unsigned{kBreg0}, operation.first);
    switch (code) {
      case kBregx: return push_register(operation.first, operation.second);
      case kCallFrameCfa: return push(cfa_);
      case kNop: return 0;
      case kDup: return push(peek(0));
      case kOver: return push(peek(1));
      case kPick: return push(peek(operation.first));
      case kDrop: return pop();
      case kSwap: return sink(1);
      case kRot: return sink(2);
      case kDeref: return push(value_at(stack_, pop()));
      case kDerefSize:
        return push(value_at(stack_, pop()).map([&](std::uint64_t word) {
          return operation.first < kWord ? word & ((std::uint64_t{1} << 8 * operation.first) - 1) : word;
        }));
      case kPlusUconst: return push(pop() + operation.first);
      case kNot: return push(~pop());
      case kNeg: return push(0 - pop());
      case kAbs: return push(static_cast<std::int64_t>(peek(0)) < 0 ? 0 - pop() : pop());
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
