#include "python/objects/repr.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/option_secrets.h"
#include "base/text.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxDepth = 3;
constexpr std::size_t kMaxItemsShown = 10;
constexpr std::size_t kMaxCharacters = 200;
constexpr std::uint64_t kMaxDigits = 40;  // 1,200 bits.

constexpr std::string_view kUnreadable = "<unreadable>";

std::string quoted(std::string_view text, bool is_bytes) {
  const bool has_apostrophe = text.find('\'') != std::string_view::npos;
  const char32_t quote = has_apostrophe && text.find('"') == std::string_view::npos ? U'"' : U'\'';
  std::string result = is_bytes ? "b" : "";
  append_code_point(result, quote);
  while (!text.empty()) {
    const char32_t next = take_code_point(text);
    const auto number = static_cast<std::uint32_t>(next);
    if (const std::size_t index = std::u32string_view(U"\t\n\r").find(next); index != std::u32string_view::npos) {
      result += {'\\', "tnr"[index]};
    } else if (number < 0x20 || (number >= 0x7F && (is_bytes || number <= 0xA0))) {
      result += fmt::format("\\x{:02x}", number);
    } else if (is_surrogate(next) || number == 0x2028 || number == 0x2029) {
      result += fmt::format("\\u{:04x}", number);
    } else {
      if (next == quote || next == U'\\') result += '\\';
      append_code_point(result, next);
    }
  }
  append_code_point(result, quote);
  return result;
}

std::string float_text(double number) {
  if (std::isnan(number)) return "nan";
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

// NOLINTBEGIN(misc-no-recursion): it ends at `kMaxDepth`.
class Writer {
 public:
  Writer(const Objects& objects, Secrets secrets) : objects_(objects), layout_(objects.layout()), secrets_(secrets) {}

  void named(std::string_view name, Address object) {
    if (secrets_ == Secrets::Masked && names_secret(name) && !is_trivial(object)) {
      text_ += kMask;
    } else {
      value(object);
    }
  }

  // For each value, the name that decides whether it is masked as a secret. That is usually its own name. But a loop
  // over headers or settings has the secret's name in one variable, such as `key`, and the secret in another.
  std::vector<std::string> judged_names(std::span<const Objects::Attribute> all) {
    const bool is_at_secret = std::any_of(all.begin(), all.end(), [&](const Objects::Attribute& next) {
      const bool is_key = next.name == "k" || next.name.ends_with("key") || next.name.ends_with("name");
      return is_key && names_secret(name_in(next.value));
    });
    std::vector<std::string> names;
    for (const auto& [name, value] : all)
      names.push_back(is_at_secret && (name == "v" || name.ends_with("value")) ? "secret" : name);
    return names;
  }

  std::string take() && {
    std::string_view rest = text_;
    while (text_.size() - rest.size() < kMaxReprLength && !rest.empty()) take_code_point(rest);
    return rest.empty() ? text_ : text_.substr(0, text_.size() - rest.size()) + "…";
  }

  std::string name_in(Address key) {
    return (objects_.is_of(key, Objects::Bytes) ? first_bytes(key) : objects_.string(key, kMaxCharacters)).value_or("");
  }

 private:
  // Whether it is `None`, a `bool` or a small `int`, none of which can be a secret.
  [[nodiscard]] bool is_trivial(Address object) const {
    constexpr std::uint64_t kSmallestSecret = 1000;
    return objects_.has_type(object, "NoneType") ||
           (objects_.is_of(object, Objects::Integer) &&
            objects_.natural(object).value_or(kSmallestSecret) < kSmallestSecret);
  }

  // "name=value, …", of `total` fields in all.
  void fields(const std::vector<Objects::Attribute>& first, std::size_t total) {
    const std::vector<std::string> names = judged_names(first);
    auto name = names.begin();
    list(Read<std::vector<Objects::Attribute>>(first), total, [&](const auto& field) {
      text_ += field.name + '=';
      named(*name++, field.value);
    });
  }

  void value(Address object) {
    const std::string type = objects_.name_of_type(objects_.type_of(object));
    if (type.empty()) {
      text_ += kUnreadable;
    } else if (const Read<std::string> simple = scalar(object, type); !simple || !simple->empty()) {
      text_ += simple.value_or(std::string(kUnreadable));
    } else {
      enclosing_.push_back(object);
      composite(object, type);
      enclosing_.pop_back();
    }
  }

  // The text of an object that is no container, such as a number or a string. Empty for any other object.
  Read<std::string> scalar(Address object, const std::string& type) {
    const auto real = [&](std::uint32_t index) {
      return get(objects_.memory(), object, Field<double>{layout_.object_header_size() + 8 * index}).value_or(NAN);
    };
    // An instance of a subclass is shown as `Subclass(value)`.
    const auto as = [&](std::string_view base, const std::string& text) {
      return type == base ? text : fmt::format("{}({})", type, text);
    };
    if (type == "NoneType") return "None";
    if (type == "bool") return objects_.natural(object) == 0U ? "False" : "True";
    if (type == "complex") return fmt::format("({}{:+}j)", real(0), real(1));
    if (objects_.is_instance(object, "float")) return as("float", float_text(real(0)));
    if (objects_.is_of(object, Objects::Type)) return fmt::format("<class '{}'>", objects_.name_of_type(object));
    if (type == "function") {
      const Address code = objects_.member(object, layout_.function.code);
      TRY_SET(const std::string name, objects_.string(objects_.member(code, layout_.code.name), kMaxCharacters));
      return fmt::format("<function {}>", name);
    }
    if (type == "module") {
      const Address name = objects_.global(object, "__name__").value_or(0);
      return fmt::format("<module '{}'>", objects_.string(name, kMaxCharacters).value_or("?"));
    }
    if (objects_.is_of(object, Objects::Integer))
      return integer(object).map([&](const auto& text) { return as("int", text); });
    if (objects_.is_of(object, Objects::String))
      return string(object).map([&](const auto& text) { return as("str", text); });
    if (!objects_.is_of(object, Objects::Bytes) && type != "bytearray") return "";
    return bytes(object).map([&](const auto& text) { return as("bytes", text); });
  }

  Read<std::string> integer(Address object) {
    constexpr std::uint64_t kBillion = 1'000'000'000;
    TRY_SET(const Objects::Digits digits, objects_.digits(object));
    const auto digit = [&](std::uint64_t index) {
      return get(objects_.memory(), digits.address + 4 * index, Field<std::uint32_t>{0});
    };
    if (digits.count > kMaxDigits) {
      TRY_SET(const std::uint32_t top, digit(digits.count - 1));
      const std::uint64_t bits = (digits.count - 1) * Objects::kDigitBits + static_cast<unsigned>(std::bit_width(top));
      return fmt::format("<{}int of {} bits>", digits.negative ? "negative " : "", with_commas(bits));
    }
    std::vector<std::uint64_t> groups{0};  // Of nine decimal digits, the lowest first.
    for (std::uint64_t index = digits.count; index-- > 0;) {
      TRY_SET(std::uint64_t carry, digit(index));
      for (std::uint64_t& group : groups) {
        carry += group << Objects::kDigitBits;
        group = carry % kBillion;
        carry /= kBillion;
      }
      for (; carry != 0; carry /= kBillion) groups.push_back(carry % kBillion);
    }
    return fmt::format("{}{}{:09}", digits.negative ? "-" : "", groups.back(),
                       fmt::join(groups.rbegin() + 1, groups.rend(), ""));
  }

  // `text` is longer than what is shown, so that `masked` can recognize a secret that the cut would split.
  std::string literal(std::string text, std::size_t length, bool is_bytes) {
    if (secrets_ == Secrets::Masked) text = masked(text);
    if (length <= kMaxCharacters) return quoted(text, is_bytes);
    std::string_view rest = text;
    for (std::size_t count = 0; count < kMaxCharacters && !rest.empty(); ++count) take_code_point(rest);
    text.resize(text.size() - rest.size());
    return fmt::format("{}… ({} {})", quoted(text, is_bytes), with_commas(length), is_bytes ? "bytes" : "characters");
  }

  Read<std::string> string(Address object) {
    TRY_SET(const Objects::Data data, objects_.string_data(object));
    TRY_SET(std::string text, objects_.string(object, 2 * kMaxCharacters));
    return literal(std::move(text), data.length, false);
  }

  [[nodiscard]] std::size_t size_of(Address object) const {
    return static_cast<std::size_t>(get(objects_.memory(), object, layout_.sequence.size).value_or(0));
  }

  // The start of a `PyBytesObject` or a `PyByteArrayObject`, with each byte as one character.
  Read<std::string> first_bytes(Address object) {
    const Address data = objects_.is_of(object, Objects::Bytes) ? object + layout_.bytes.data
                                                                : objects_.member(object, layout_.bytes.array_data);
    TRY_SET(const auto bytes, objects_.memory().copy(data, std::min(size_of(object), 2 * kMaxCharacters)));
    std::string text;
    for (const std::byte next : bytes) append_code_point(text, std::to_integer<char32_t>(next));
    return text;
  }

  Read<std::string> bytes(Address object) {
    TRY_SET(std::string text, first_bytes(object));
    return literal(std::move(text), size_of(object), true);
  }

  [[nodiscard]] bool is_too_deep() const {
    return enclosing_.size() > kMaxDepth || std::count(enclosing_.begin(), enclosing_.end(), enclosing_.back()) > 1;
  }

  template <class Item, class Write>
  void list(const Read<std::vector<Item>>& items, std::size_t total, Write write) {
    if (!items || (total > 0 && is_too_deep())) {
      text_ += items ? "..." : kUnreadable;
      return;
    }
    std::size_t shown = 0;
    for (; shown < items->size() && text_.size() < kMaxReprLength; ++shown) {
      if (shown > 0) text_ += ", ";
      write((*items)[shown]);
    }
    if (shown < total) text_ += fmt::format("{}… {} more", shown > 0 ? ", " : "", with_commas(total - shown));
  }

  void sequence(Address object) {
    const bool is_list = objects_.is_of(object, Objects::List);
    const Read<std::vector<Address>> items = objects_.sequence(object, kMaxItemsShown);
    // Headers come as pairs of a name and a value, and a command as a list of words.
    const bool is_pair = size_of(object) == 2;
    std::string name;
    OptionSecrets options;
    text_ += is_list ? '[' : '(';
    list(items, size_of(object), [&](Address item) {
      const std::string word = name_in(item);
      const std::size_t hidden = secrets_ == Secrets::Masked ? options.in_next(word).size() : 0;
      if (hidden == 0) {
        named(name, item);
      } else {
        text_ += hidden == word.size() ? std::string(kMask)
                                       : quoted(word.substr(0, word.size() - hidden).append(kMask), false);
      }
      name = is_pair || word.starts_with('-') ? word : "";
    });
    if (!is_list && size_of(object) == 1 && !is_too_deep()) text_ += ',';
    text_ += is_list ? ']' : ')';
  }

  // False if it is no named tuple.
  bool named_tuple(Address object, const std::string& type) {
    const Address listed = objects_.is_of(object, Objects::Tuple) ? objects_.class_attribute(object, "_fields") : 0;
    const Read<std::vector<Address>> names = objects_.sequence(listed, kMaxItemsShown);
    const Read<std::vector<Address>> values = objects_.sequence(object, kMaxItemsShown);
    if (!names || !values || names->size() != values->size()) return false;
    std::vector<Objects::Attribute> first;
    for (const Address name : *names) first.push_back({name_in(name), (*values)[first.size()]});
    text_ += type + '(';
    fields(first, size_of(object));
    text_ += ')';
    return true;
  }

  void dict(Address object) {
    const std::uint64_t size = get(objects_.memory(), object, layout_.dict.used).value_or(0);
    const Read<std::vector<Objects::Item>> items = objects_.items(object, kMaxItemsShown);
    std::vector<Objects::Attribute> by_name;
    for (const auto& [key, item] : items.value_or(std::vector<Objects::Item>()))
      by_name.push_back({name_in(key), item});
    const std::vector<std::string> names = judged_names(by_name);
    auto name = names.begin();
    text_ += '{';
    list(items, size, [&](const Objects::Item& item) {
      value(item.key);
      text_ += ": ";
      named(*name++, item.value);
    });
    text_ += '}';
  }

  void set(Address object, const std::string& type) {
    const std::uint64_t size = get(objects_.memory(), object, layout_.set.used).value_or(0);
    const bool bare = type == "set" && size > 0;
    text_ += bare ? "{" : type + (size > 0 ? "({" : "(");
    list(objects_.set_items(object, kMaxItemsShown), size, [&](Address item) { value(item); });
    text_ += bare ? "}" : size > 0 ? "})" : ")";
  }

  void instance(Address object, const std::string& type) {
    std::vector<Objects::Attribute> attributes = objects_.attributes(object, kMaxItemsShown + 1);
    if (attributes.empty() || is_too_deep()) {
      text_ += fmt::format("<{} at {:#x}>", type, object);
      return;
    }
    const bool has_more = attributes.size() > kMaxItemsShown;
    if (has_more) attributes.pop_back();
    text_ += type + '(';
    fields(attributes, attributes.size());
    text_ += has_more ? ", …)" : ")";
  }

  void composite(Address object, const std::string& type) {
    if (type != "tuple" && named_tuple(object, type)) return;
    const bool is_dict = objects_.is_of(object, Objects::Dict);
    if (is_dict || objects_.is_of(object, Objects::List) || objects_.is_of(object, Objects::Tuple)) {
      const bool is_subclass = type != "dict" && type != "list" && type != "tuple";
      if (is_subclass) text_ += type + '(';
      is_dict ? dict(object) : sequence(object);
      if (is_subclass) text_ += ')';
    } else if (objects_.is_instance(object, "set") || objects_.is_instance(object, "frozenset")) {
      set(object, type);
    } else {
      instance(object, type);
    }
  }

  const Objects& objects_;
  const Layout& layout_;
  Secrets secrets_;
  std::vector<Address> enclosing_;
  std::string text_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::vector<std::string> reprs_of(const Objects& objects, std::span<const Objects::Attribute> variables,
                                  Secrets secrets) {
  const std::vector<std::string> names = Writer(objects, secrets).judged_names(variables);
  std::vector<std::string> texts;
  for (const Objects::Attribute& variable : variables) {
    Writer writer(objects, secrets);
    writer.named(names[texts.size()], variable.value);
    texts.push_back(std::move(writer).take());
  }
  return texts;
}

}  // namespace pystack::python
