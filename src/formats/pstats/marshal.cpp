#include "formats/pstats/marshal.h"

#include <cmath>

#include "base/address.h"
#include "formats/reading/builder.h"
#include "formats/reading/number.h"
#include "formats/reading/refusal.h"

namespace pystack::input {
namespace {

using Kind = Marshalled::Kind;

constexpr int kMostNesting = 8;
constexpr std::uint8_t kFlagRef = 0x80;  // A later `TYPE_REF` may refer to this value.
constexpr int kDigitBits = 15;

class Parser {
 public:
  explicit Parser(std::string_view bytes) : rest_(bytes) {}

  std::deque<Marshalled> run() && {
    read_value(0);
    return std::move(values_);
  }

 private:
  std::string_view take(std::size_t size) {
    require(size <= rest_.size(), "it is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <class T>
  T take() {
    return load<T>(reinterpret_cast<const std::byte*>(take(sizeof(T)).data()));
  }

  double take_long() {
    const auto size = take<std::int32_t>();
    double number = 0;
    for (std::int64_t digit = 0; digit < std::abs(std::int64_t{size}); ++digit) {
      require(digit < 8, "a count is too large");
      number += std::ldexp(take<std::uint16_t>(), kDigitBits * static_cast<int>(digit));
    }
    return size < 0 ? -number : number;
  }

  // NOLINTBEGIN(misc-no-recursion): `kMostNesting` bounds it.
  void read_tuple(Marshalled& value, std::uint32_t size, int depth) {
    value.kind = Kind::Tuple;
    while (size-- > 0) value.items.push_back(read_value(depth + 1));
  }

  void read_content(char type, Marshalled& value, int depth) {
    switch (type) {
      case 'N':
      case 'T':
      case 'F': break;
      case 'i': value = {Kind::Integer, static_cast<double>(take<std::int32_t>())}; break;
      case 'I': value = {Kind::Integer, static_cast<double>(take<std::int64_t>())}; break;
      case 'l': value = {Kind::Integer, take_long()}; break;
      case 'g': value = {Kind::Real, take<double>()}; break;
      case 'f': value = {Kind::Real, decimal_in(take(take<std::uint8_t>())).value_or(-1)}; break;
      case 'z':
      case 'Z': value = {Kind::Text, 0, take(take<std::uint8_t>())}; break;
      case 'a':
      case 'A':
      case 's':
      case 't':
      case 'u': value = {Kind::Text, 0, take(take<std::uint32_t>())}; break;
      case ')': read_tuple(value, take<std::uint8_t>(), depth); break;
      case '(':
      case '[': read_tuple(value, take<std::uint32_t>(), depth); break;
      case '{':
        value.kind = Kind::Dict;
        while (!rest_.starts_with('0')) {
          value.items.push_back(read_value(depth + 1));
          value.items.push_back(read_value(depth + 1));
        }
        take(1);
        break;
      case 'c':
        throw Refusal(
            "it holds a code object, as `python -m profile` writes, which only that version of Python can read. "
            "Record with `python -m cProfile -o FILE`.");
      default: require(false, "it has a value of a kind that no pstats file has");
    }
  }

  const Marshalled* read_value(int depth) {
    require(depth < kMostNesting, "its values are nested too deeply");
    Builder::check(++count_, Builder::kMostItems, "values");
    const auto code = take<std::uint8_t>();
    const auto type = static_cast<char>(code & ~kFlagRef);
    // Python 2 refers only to its interned strings, with 'R'. Python 3 flags those too, or never refers to them.
    if (type == 'r' || type == 'R') {
      const std::vector<const Marshalled*>& known = type == 'r' ? flagged_ : interned_;
      const auto index = take<std::uint32_t>();
      require(index < known.size() && known[index] != nullptr, "it refers to a value that it does not have");
      return known[index];
    }
    Marshalled& value = values_.emplace_back();
    const std::size_t place = flagged_.size();
    if ((code & kFlagRef) != 0) flagged_.push_back(nullptr);
    read_content(type, value, depth);
    if ((code & kFlagRef) != 0) flagged_[place] = &value;
    if (type == 't') interned_.push_back(&value);
    return &value;
  }
  // NOLINTEND(misc-no-recursion)

  std::string_view rest_;
  std::deque<Marshalled> values_;
  std::vector<const Marshalled*> flagged_;
  std::vector<const Marshalled*> interned_;
  std::size_t count_ = 0;
};

}  // namespace

std::deque<Marshalled> unmarshal(std::string_view bytes) { return Parser(bytes).run(); }

}  // namespace pystack::input
