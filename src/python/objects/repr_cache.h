#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <vector>

#include "base/integer_map.h"
#include "base/text_store.h"
#include "python/objects/objects.h"

namespace pystack::python {

// The name of a variable, an attribute or a key, with what it says about secrets.
struct Name {
  static Name of(std::string_view text);

  std::string_view text;
  bool is_secret = false;
  // A loop over headers or settings has a secret's name in one variable, such as `key`, and the secret in another, such
  // as `value`.
  bool holds_name = false;
  bool holds_value = false;
};

// What `Reprs` needs to know of a type.
struct TypeInfo {
  // clang-format off
  enum class Kind : std::uint8_t {
    Unreadable, None, Bool, Complex, Float, Class, Function, Module, Integer, String, Bytes,
    Dict, List, Tuple, Set, Instance,  // These hold other objects.
  };
  // clang-format on

  struct Slot {
    Name name;
    Address offset;
  };

  std::string_view name;
  Kind kind = Kind::Unreadable;
  std::vector<Slot> slots = {};
  std::optional<std::vector<Name>> fields = {};  // The first `_fields` of a named tuple.
};

// The types and names that `Reprs` has decoded, by their addresses.
class ReprCache {
 public:
  static constexpr std::size_t kMaxItems = 10;        // Shown of a container or an instance.
  static constexpr std::size_t kMaxCharacters = 200;  // Shown of a string.

  explicit ReprCache(const Objects& objects) : objects_(objects) {}

  const TypeInfo& type_of(Address object);

  // The start of a `str` or a `bytes`. Empty for any other object.
  std::string word_in(Address object);
  Name name_in(Address object);

  // The start of a `PyBytesObject` or a `PyByteArrayObject`, with each byte as one character.
  [[nodiscard]] Read<std::string> first_bytes(Address object) const;
  [[nodiscard]] std::size_t size_of(Address object) const;

  // Also holds whatever else is to last until `clear`.
  TextStore& texts() { return texts_; }

  // Invalidates all that it has returned.
  void clear();

 private:
  [[nodiscard]] TypeInfo::Kind kind_of(Address object, std::string_view type) const;
  TypeInfo read_type(Address object);
  Name named(std::string_view text);

  const Objects& objects_;
  TextStore texts_;
  std::deque<TypeInfo> types_;
  IntegerMap<const TypeInfo*> type_at_;
  IntegerMap<Name> name_at_;
  tsl::robin_map<std::string_view, Name> names_;
};

}  // namespace pystack::python
