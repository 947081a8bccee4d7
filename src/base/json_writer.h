#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>

namespace pystack {

// Members of an object, already written as JSON, for an object that is written later or many times.
class JsonMembers {
 private:
  friend class JsonWriter;
  std::string text_;
};

// Writes one JSON document as a stream, through RapidJSON. The output is ASCII.
class JsonWriter {
 public:
  // `out` has the whole document, and a line break after it, once the outermost object or array has been ended.
  explicit JsonWriter(std::ostream& out);
  // A writer without a stream, for `take_members`. It starts inside an object.
  JsonWriter();
  JsonWriter(const JsonWriter&) = delete;
  JsonWriter& operator=(const JsonWriter&) = delete;
  ~JsonWriter();

  void begin_object();
  // For the items of a long array, so that the file can be searched line by line.
  void begin_object_on_new_line();
  void end_object();
  void begin_array();
  void end_array();
  void empty_array();

  JsonWriter& key(std::string_view name);

  // Takes any bytes. A lone surrogate stays one, as in Python's `json.dumps`, and a byte that is not UTF-8 becomes one.
  // For a viewer that shows names as they are, pass the `printable` form.
  void value(std::string_view text);
  void value(const char* text) { value(std::string_view(text)); }
  void value(std::nullptr_t);
  void value(bool truth);
  // JSON has no infinity and no NaN, so they are written as null.
  void value(double number);
  void value(std::int64_t number);
  void value(std::uint64_t number);
  void value(std::signed_integral auto number) { value(static_cast<std::int64_t>(number)); }
  void value(std::unsigned_integral auto number) { value(static_cast<std::uint64_t>(number)); }
  template <class Value>
  void value(const std::optional<Value>& maybe) {
    maybe ? value(*maybe) : value(nullptr);
  }

  template <class Value>
  void member(std::string_view name, const Value& content) {
    key(name).value(content);
  }

  template <class Items>
  void array(const Items& items) {
    array(items, [this](const auto& item) { this->value(item); });
  }

  template <class Items, class WriteItem>
  void array(const Items& items, WriteItem write_item) {
    begin_array();
    for (const auto& item : items) write_item(item);
    end_array();
  }

  // Adds them to the object that is open.
  void members(const JsonMembers& members);

  // The members written since the last call. Only for a writer without a stream.
  JsonMembers take_members();

 private:
  class Encoder;
  std::unique_ptr<Encoder> encoder_;
};

}  // namespace pystack
