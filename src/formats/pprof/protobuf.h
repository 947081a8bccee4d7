#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

// protozero trusts its caller to know each field's wire type. These wrappers check it, and throw a protozero::exception
// on a mismatch.
namespace pystack::input {

class Field {
 public:
  // Consumes the reader's current field.
  explicit Field(protozero::pbf_reader& reader) : tag_(reader.tag()), type_(reader.wire_type()) {
    if (type_ == Type::varint) {
      number_ = reader.get_uint64();
    } else if (type_ == Type::length_delimited) {
      const protozero::data_view view = reader.get_view();
      bytes_ = {view.data(), view.size()};
    } else {
      reader.skip();
    }
  }

  [[nodiscard]] std::uint32_t tag() const { return tag_; }

  [[nodiscard]] std::uint64_t number() const {
    if (type_ != Type::varint) throw protozero::unknown_pbf_wire_type_exception();
    return number_;
  }

  [[nodiscard]] std::string_view bytes() const {
    if (type_ != Type::length_delimited) throw protozero::unknown_pbf_wire_type_exception();
    return bytes_;
  }

  // Visits each number of a repeated field, packed or not.
  template <class Visit>
  void for_each_number(Visit visit) const {
    if (type_ == Type::varint) return visit(number_);
    const char* next = bytes().data();
    for (const char* const end = next + bytes_.size(); next != end;) visit(protozero::decode_varint(&next, end));
  }

 private:
  using Type = protozero::pbf_wire_type;

  std::uint32_t tag_;
  Type type_;
  std::uint64_t number_ = 0;
  std::string_view bytes_;
};

template <class Visit>
void for_each_field(std::string_view message, Visit visit) {
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) visit(Field(reader));
}

// The number in a field of the message, or zero.
inline std::uint64_t number_at(std::string_view message, std::uint32_t tag) {
  std::uint64_t number = 0;
  for_each_field(message, [&](const Field& field) {
    if (field.tag() == tag) number = field.number();
  });
  return number;
}

}  // namespace pystack::input
