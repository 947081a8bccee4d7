// Types, strings, bytes and integers.
#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "python/objects/objects.h"

namespace pystack::python {
namespace {

// Bits of `tp_flags`, which the stable ABI fixes.
constexpr std::uint64_t kIsInteger = 1U << 24;
constexpr std::uint64_t kIsBytes = 1U << 27;
constexpr std::uint64_t kIsString = 1U << 28;

constexpr char32_t kLastCodePoint = 0x10FFFF;
constexpr int kDigitBits = 30;

}  // namespace

bool Objects::has_type(Address object, std::string_view name) const {
  const Address type = get(memory_, object, layout_.object.type).value_or(0);
  const std::byte* text = memory_.view(get(memory_, type, layout_.type.name).value_or(0), name.size() + 1);
  return text != nullptr && std::memcmp(text, name.data(), name.size()) == 0 && text[name.size()] == std::byte{0};
}

bool Objects::has_flag(Address object, std::uint64_t flag) const {
  const Address type = get(memory_, object, layout_.object.type).value_or(0);
  return (get(memory_, type, layout_.type.flags).value_or(0) & flag) != 0;
}

Read<Objects::Data> Objects::string_data(Address object) const {
  if (!has_flag(object, kIsString)) return fail(Fault::Malformed);
  TRY_SET(const std::int64_t length, get(memory_, object, layout_.string.length));
  TRY_SET(const std::uint32_t state, get(memory_, object, layout_.string.state));
  const std::uint32_t bits = state >> layout_.string.kind_shift;
  const std::size_t width = bits & 7;
  const bool compact = bits & 8;
  const bool ascii = bits & 16;
  if (length < 0 || (width != 1 && width != 2 && width != 4)) return fail(Fault::Malformed);

  Address data = object + (compact && ascii ? layout_.string.ascii_data : layout_.string.compact_data);
  if (!compact) {
    TRY_SET(data, get_word(memory_, data));
  }
  return Data{data, static_cast<std::size_t>(length), width};
}

Read<std::string> Objects::string(Address object) const {
  TRY_SET(const Data data, string_data(object));
  const std::size_t width = data.width;
  TRY_SET(const auto units, memory_.copy(data.address, std::min(data.length, kMaxStringLength) * width));
  std::string text;
  for (std::size_t offset = 0; offset < units.size(); offset += width) {
    char32_t code_point = 0;
    std::memcpy(&code_point, &units[offset], width);
    if (code_point > kLastCodePoint) return fail(Fault::Malformed);
    append_code_point(text, code_point);
  }
  if (data.length > kMaxStringLength) text += "…";
  return text;
}

Read<Objects::Data> Objects::bytes_data(Address object) const {
  if (!has_flag(object, kIsBytes)) return fail(Fault::Malformed);
  TRY_SET(const std::int64_t size, get(memory_, object, layout_.bytes.size));
  if (size < 0) return fail(Fault::Malformed);
  if (size > kMaxBytesSize) return fail(Fault::TooLarge);
  return Data{object + layout_.bytes.data, static_cast<std::size_t>(size), 1};
}

Read<std::vector<std::byte>> Objects::bytes(Address object) const {
  TRY_SET(const Data data, bytes_data(object));
  return memory_.copy(data.address, data.length);
}

Read<std::uint64_t> Objects::natural(Address object) const {
  if (!has_flag(object, kIsInteger)) return fail(Fault::Malformed);
  TRY_SET(const std::uint64_t tag, get(memory_, object, layout_.integer.tag));
  TRY_SET(const std::int64_t signed_size, get(memory_, object, layout_.integer.signed_size));
  const bool negative = (tag & 3) == 2 || signed_size < 0;
  const std::uint64_t digits = layout_.integer.tag ? tag >> 3 : static_cast<std::uint64_t>(signed_size);
  if (negative || digits > 3) return fail(Fault::TooLarge);
  std::uint64_t value = 0;
  for (std::uint64_t index = digits; index-- > 0;) {
    TRY_SET(const std::uint32_t digit, get(memory_, object + 4 * index, Field<std::uint32_t>{layout_.integer.digits}));
    if (value >> (64 - kDigitBits) != 0) return fail(Fault::TooLarge);
    value = value << kDigitBits | digit;
  }
  return value;
}

}  // namespace pystack::python
