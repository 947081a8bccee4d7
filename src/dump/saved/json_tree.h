#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A tree of what RapidJSON's reader has parsed. Its own `Document` does not compile with GCC 14 or Clang 19 in version
// 1.1.0, which is the one that Debian has.
namespace pystack {

struct JsonNode {
  enum class Kind : std::uint8_t { Other, True, Number, Text, Array, Object };

  std::string_view key;  // If it is a member of an object.
  std::string_view text;
  double number = 0;
  std::uint32_t size = 1;  // With all the nodes in it, which follow it.
  Kind kind = Kind::Other;
};

// A value that may be missing, or of the wrong type. It then reads as empty.
class Json {
 public:
  explicit Json(const JsonNode* node = nullptr) : node_(node) {}

  Json operator[](std::string_view key) const;
  [[nodiscard]] std::vector<Json> items() const;

  [[nodiscard]] bool is_object() const { return is(JsonNode::Kind::Object); }
  [[nodiscard]] bool is_array() const { return is(JsonNode::Kind::Array); }
  [[nodiscard]] bool is_true() const { return is(JsonNode::Kind::True); }

  [[nodiscard]] std::optional<std::string_view> text() const {
    return is(JsonNode::Kind::Text) ? std::optional(node_->text) : std::nullopt;
  }
  [[nodiscard]] std::string string() const { return std::string(text().value_or("")); }

  [[nodiscard]] std::optional<double> number() const {
    return is(JsonNode::Kind::Number) ? std::optional(node_->number) : std::nullopt;
  }
  [[nodiscard]] std::optional<std::int64_t> integer() const;

 private:
  [[nodiscard]] bool is(JsonNode::Kind kind) const { return node_ != nullptr && node_->kind == kind; }

  const JsonNode* node_;
};

// Reads the documents of a text one after another. It decodes their strings in place.
class JsonDocuments {
 public:
  static constexpr std::size_t kMostValues = 32 << 20;  // Of one document.

  explicit JsonDocuments(std::string text);

  [[nodiscard]] bool is_at_end() const { return position_ >= text_.size(); }

  // Nothing if it is damaged or too large. The value is valid until the next call.
  std::optional<Json> next();

 private:
  std::string text_;
  std::size_t position_ = 0;
  std::vector<JsonNode> nodes_;
};

}  // namespace pystack
