// `PyTypeObject`, `PyUnicodeObject`, `PyBytesObject` and `PyLongObject`.
#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "python/objects/objects.h"

namespace pystack::python {
namespace {

constexpr char32_t kLastCodePoint = 0x10FFFF;

}  // namespace

bool Objects::is_text(Address characters, std::string_view text) const {
  const std::byte* found = memory_.view(characters, text.size() + 1);
  return found != nullptr && std::memcmp(found, text.data(), text.size()) == 0 && found[text.size()] == std::byte{0};
}

std::string Objects::c_string(Address characters) const {
  constexpr std::size_t kMaxLength = 200;
  std::string text;
  while (text.size() < kMaxLength) {
    const char next = get(memory_, characters + text.size(), Field<char>{0}).value_or(0);
    if (next == 0) break;
    text += next;
  }
  return text;
}

std::string Objects::name_of_type(Address type) const { return c_string(member(type, layout_.type.name)); }

bool Objects::has_type(Address object, std::string_view name) const {
  return object != 0 && is_text(member(type_of(object), layout_.type.name), name);
}

bool Objects::is_of(Address object, Family family) const {
  return object != 0 && (get(memory_, type_of(object), layout_.type.flags).value_or(0) & family) != 0;
}

Address Objects::base_of_type(Address type, std::string_view name) const {
  for (int count = 0; type != 0 && count < kMaxBases; ++count, type = member(type, layout_.type.base)) {
    if (is_text(member(type, layout_.type.name), name)) return type;
  }
  return 0;
}

Read<Objects::Data> Objects::string_data(Address object) const {
  if (!is_of(object, String)) return fail(Fault::Malformed);
  TRY_SET(const std::int64_t length, get(memory_, object, layout_.string.length));
  TRY_SET(const std::uint32_t state, get(memory_, object, layout_.string.state));
  // The bit fields `kind`, `compact` and `ascii` of `PyASCIIObject.state`.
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

Read<std::string> Objects::string(Address object, std::size_t max_length) const {
  TRY_SET(const Data data, string_data(object));
  const std::size_t width = data.width;
  if (width == 1 && data.length > 0 && data.length <= std::min(max_length, kPage)) {
    const auto* first = reinterpret_cast<const char*>(memory_.view(data.address, data.length));
    const auto is_ascii = [](char next) { return static_cast<unsigned char>(next) < 0x80; };
    if (first != nullptr && std::all_of(first, first + data.length, is_ascii)) return std::string(first, data.length);
  }
  TRY_SET(const auto units, memory_.copy(data.address, std::min(data.length, max_length) * width));
  std::string text;
  for (std::size_t offset = 0; offset < units.size(); offset += width) {
    char32_t code_point = 0;
    std::memcpy(&code_point, &units[offset], width);
    if (code_point > kLastCodePoint) return fail(Fault::Malformed);
    append_code_point(text, code_point);
  }
  if (data.length > max_length) text += "…";
  return text;
}

Read<Objects::Data> Objects::bytes_data(Address object) const {
  if (!is_of(object, Bytes)) return fail(Fault::Malformed);
  TRY_SET(const std::int64_t size, get(memory_, object, layout_.bytes.size));
  if (size < 0) return fail(Fault::Malformed);
  if (size > kMaxBytesSize) return fail(Fault::TooLarge);
  return Data{object + layout_.bytes.data, static_cast<std::size_t>(size), 1};
}

Read<std::vector<std::byte>> Objects::bytes(Address object) const {
  TRY_SET(const Data data, bytes_data(object));
  return memory_.copy(data.address, data.length);
}

// From 3.12 on, `lv_tag` has the number of digits above three bits, of which the low two are 2 for a negative number.
// Before, `ob_size` is that number with the sign.
Read<Objects::Digits> Objects::digits(Address integer) const {
  if (!is_of(integer, Integer)) return fail(Fault::Malformed);
  TRY_SET(const std::uint64_t tag, get(memory_, integer, layout_.integer.tag));
  TRY_SET(const std::int64_t signed_size, get(memory_, integer, layout_.integer.signed_size));
  const auto size = static_cast<std::uint64_t>(signed_size);
  const std::uint64_t count = signed_size < 0 ? -size : size;
  return Digits{(tag & 3) == 2 || signed_size < 0, layout_.integer.tag ? tag >> 3 : count,
                integer + layout_.integer.digits};
}

Read<std::uint64_t> Objects::natural(Address object) const {
  TRY_SET(const Digits number, digits(object));
  if (number.negative || number.count > 3) return fail(Fault::TooLarge);
  std::uint64_t value = 0;
  for (std::uint64_t index = number.count; index-- > 0;) {
    TRY_SET(const std::uint32_t digit, get(memory_, number.address + 4 * index, Field<std::uint32_t>{0}));
    if (value >> (64 - kDigitBits) != 0) return fail(Fault::TooLarge);
    value = value << kDigitBits | digit;
  }
  return value;
}

}  // namespace pystack::python
