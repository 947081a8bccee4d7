#include "python/objects/repr_cache.h"

#include <algorithm>

#include "base/secrets.h"
#include "base/text.h"

namespace pystack::python {

using Kind = TypeInfo::Kind;

Name Name::of(std::string_view text) {
  return {text, names_secret(text), text == "k" || text.ends_with("key") || text.ends_with("name"),
          text == "v" || text.ends_with("value")};
}

Kind ReprCache::kind_of(Address object, std::string_view type) const {
  if (type.empty()) return Kind::Unreadable;
  if (type == "NoneType") return Kind::None;
  if (type == "bool") return Kind::Bool;
  if (type == "complex") return Kind::Complex;
  if (objects_.is_instance(object, "float")) return Kind::Float;
  if (objects_.is_of(object, Objects::Type)) return Kind::Class;
  if (type == "function") return Kind::Function;
  if (type == "module") return Kind::Module;
  if (objects_.is_of(object, Objects::Integer)) return Kind::Integer;
  if (objects_.is_of(object, Objects::String)) return Kind::String;
  if (objects_.is_of(object, Objects::Bytes) || type == "bytearray") return Kind::Bytes;
  if (objects_.is_of(object, Objects::Dict)) return Kind::Dict;
  if (objects_.is_of(object, Objects::List)) return Kind::List;
  if (objects_.is_of(object, Objects::Tuple)) return Kind::Tuple;
  return objects_.is_instance(object, "set") || objects_.is_instance(object, "frozenset") ? Kind::Set : Kind::Instance;
}

TypeInfo ReprCache::read_type(Address object) {
  TypeInfo type{texts_.add(objects_.name_of_type(objects_.type_of(object)))};
  type.kind = kind_of(object, type.name);
  if (type.kind == Kind::Instance) {
    for (const Objects::Slot& slot : objects_.slots_of(objects_.type_of(object))) {
      // Leaves out the members of built-in types such as `__doc__` and `__globals__`.
      const std::string name = objects_.c_string(slot.name);
      if (!name.ends_with("__")) type.slots.push_back({named(name), slot.offset});
    }
  }
  if (type.kind != Kind::Tuple || type.name == "tuple") return type;
  if (const auto fields = objects_.sequence(objects_.class_attribute(object, "_fields"), kMaxItems)) {
    type.fields.emplace();
    for (const Address field : *fields) type.fields->push_back(name_in(field));
  }
  return type;
}

const TypeInfo& ReprCache::type_of(Address object) {
  const auto [entry, is_new] = type_at_.try_emplace(objects_.type_of(object));
  if (is_new) entry.value() = &types_.emplace_back(read_type(object));
  return *entry->second;
}

std::size_t ReprCache::size_of(Address object) const {
  return static_cast<std::size_t>(get(objects_.memory(), object, objects_.layout().sequence.size).value_or(0));
}

Read<std::string> ReprCache::first_bytes(Address object) const {
  const auto& layout = objects_.layout().bytes;
  const Address data =
      objects_.is_of(object, Objects::Bytes) ? object + layout.data : objects_.member(object, layout.array_data);
  TRY_SET(const auto bytes, objects_.memory().copy(data, std::min(size_of(object), 2 * kMaxCharacters)));
  std::string text;
  for (const std::byte next : bytes) append_code_point(text, std::to_integer<char32_t>(next));
  return text;
}

std::string ReprCache::word_in(Address object) {
  return (objects_.is_of(object, Objects::Bytes) ? first_bytes(object) : objects_.string(object, kMaxCharacters))
      .value_or("");
}

Name ReprCache::named(std::string_view text) {
  if (const auto known = names_.find(text); known != names_.end()) return known->second;
  const Name name = Name::of(texts_.add(text));
  return names_[name.text] = name;
}

Name ReprCache::name_in(Address object) {
  const auto [entry, is_new] = name_at_.try_emplace(object);
  if (is_new) entry.value() = named(word_in(object));
  return entry->second;
}

void ReprCache::clear() {
  type_at_.clear();
  name_at_.clear();
  names_.clear();
  types_.clear();
  texts_.clear();
}

}  // namespace pystack::python
