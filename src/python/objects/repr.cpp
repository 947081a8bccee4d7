#include "python/objects/repr.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cmath>

#include "base/option_secrets.h"
#include "base/text.h"
#include "python/objects/repr_cache.h"

namespace pystack::python {
namespace {

using Kind = TypeInfo::Kind;

constexpr std::size_t kMaxDepth = 3;
constexpr std::size_t kMaxItems = ReprCache::kMaxItems;
constexpr std::size_t kMaxCharacters = ReprCache::kMaxCharacters;
constexpr std::uint64_t kMaxDigits = 40;  // 1,200 bits.
constexpr std::size_t kMaxCachedText = 16 << 20;

constexpr std::string_view kUnreadable = "<unreadable>";

struct NamedValue {
  Name name;
  Address value;
};

std::string quoted(std::string_view text, bool is_bytes) {
  const bool has_apostrophe = text.find('\'') != std::string_view::npos;
  const char32_t quote = has_apostrophe && text.find('"') == std::string_view::npos ? U'"' : U'\'';
  std::string result = is_bytes ? "b" : "";
  append_code_point(result, quote);
  const auto is_plain = [&](char next) {
    return next >= ' ' && next <= '~' && next != '\\' && next != static_cast<char>(quote);
  };
  while (!text.empty()) {
    const auto plain = static_cast<std::size_t>(std::find_if_not(text.begin(), text.end(), is_plain) - text.begin());
    result += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) break;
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

}  // namespace

// NOLINTBEGIN(misc-no-recursion): it ends at `kMaxDepth`.
class Reprs::Writer {
 public:
  Writer(const Objects& objects, Secrets secrets, TextStore& store)
      : objects_(objects), layout_(objects.layout()), secrets_(secrets), store_(store) {}

  std::vector<Local> locals(std::span<const Objects::Attribute> variables) {
    variables_.clear();
    for (const auto& [name, object] : variables) variables_.push_back({variable_name(name), object});
    mark_secret_values(variables_);
    std::vector<Local> locals;
    locals.reserve(variables.size());
    for (const auto& [name, object] : variables_) {
      if (cache_.texts().size() > kMaxCachedText) forget();
      locals.push_back(is_masked(name, object) ? Local{name.text, kMask}
                                               : Local{name.text, stored_text(object), object});
    }
    return locals;
  }

  void forget() {
    pieces_.clear();
    stored_.clear();
    cache_.clear();
  }

 private:
  // A Bloom filter of the addresses of containers and instances.
  using Containers = std::bitset<256>;
  static std::size_t bit_of(Address object) { return MixingHash()(object) % Containers().size(); }

  // The text of an object within another, as it was written at `start` of some value.
  struct Piece {
    std::string_view text;
    std::size_t start;
    Containers containers;

    // What lies past `kMaxLength` was not read, so a piece that reached there cannot serve further to the left.
    [[nodiscard]] bool serves_at(std::size_t place) const { return place >= start || start + text.size() < kMaxLength; }
  };

  Name variable_name(std::string_view text) {
    if (const auto known = variable_names_.find(text); known != variable_names_.end()) return known->second;
    const Name name = Name::of(store_.add(text));
    return variable_names_[name.text] = name;
  }

  // An object with a single reference is met again only if its owner is, so its text is not worth keeping.
  [[nodiscard]] bool may_be_shared(Address object) const {
    return get(objects_.memory(), object, layout_.object.references) != 1U;
  }

  std::string_view stored_text(Address object) {
    const bool is_cached = may_be_shared(object);
    if (const auto known = is_cached ? stored_.find(object) : stored_.end(); known != stored_.end())
      return known->second;
    text_.clear();
    write(object);
    if (text_.size() > kMaxLength) {
      std::size_t end = kMaxLength;
      while (end < text_.size() && (static_cast<unsigned char>(text_[end]) & 0xC0U) == 0x80)
        ++end;  // To the end of a character of UTF-8.
      if (end < text_.size()) text_.erase(end) += "…";
    }
    const std::string_view text = store_.add(text_);
    if (is_cached) stored_[object] = text;
    return text;
  }

  // `None`, a `bool` or a small `int` cannot be a secret.
  bool is_masked(const Name& name, Address object) {
    constexpr std::uint64_t kSmallestSecret = 1000;
    return secrets_ == Secrets::Masked && name.is_secret && cache_.type_of(object).kind != Kind::None &&
           objects_.natural(object).value_or(kSmallestSecret) >= kSmallestSecret;
  }

  // Marks those such as `value` as secret, if one such as `key` holds the name of a secret.
  void mark_secret_values(std::span<NamedValue> all) {
    const auto holds_value = [](const NamedValue& next) { return next.name.holds_value; };
    const auto names_a_secret = [&](const NamedValue& next) {
      return next.name.holds_name && cache_.name_in(next.value).is_secret;
    };
    if (std::none_of(all.begin(), all.end(), holds_value) || std::none_of(all.begin(), all.end(), names_a_secret))
      return;
    for (NamedValue& next : all) next.name.is_secret |= next.name.holds_value;
  }

  void named(const Name& name, Address object) {
    if (is_masked(name, object)) {
      text_ += kMask;
    } else {
      nested(object);
    }
  }

  // "name=value, …", of `total` fields in all.
  void fields(std::span<NamedValue> first, std::size_t total) {
    mark_secret_values(first);
    list(first.size(), total, [&](std::size_t index) {
      text_.append(first[index].name.text.empty() ? "?" : first[index].name.text) += '=';
      named(first[index].name, first[index].value);
    });
  }

  // A container inside itself is cut short, so a text is the same in two places only if it holds no container around
  // it.
  [[nodiscard]] bool may_hold_enclosing(const Containers& containers) const {
    return std::any_of(enclosing_.begin(), enclosing_.end(), [&](Address next) { return containers[bit_of(next)]; });
  }

  void nested(Address object) {
    if (!may_be_shared(object)) return write(object);
    const std::size_t start = text_.size();
    const std::uint64_t key = std::rotl(object, 3) ^ enclosing_.size();
    const auto known = pieces_.find(key);
    if (known != pieces_.end() && known->second.serves_at(start) && !may_hold_enclosing(known->second.containers)) {
      text_ += known->second.text;
      containers_ |= known->second.containers;
      return;
    }
    const Containers before = std::exchange(containers_, {});
    write(object);
    if (!may_hold_enclosing(containers_))
      pieces_[key] = {cache_.texts().add(std::string_view(text_).substr(start)), start, containers_};
    containers_ |= before;
  }

  void write(Address object) {
    const TypeInfo& type = cache_.type_of(object);
    if (type.kind < Kind::Dict) {
      const Read<std::string> text = scalar(object, type);
      text_ += text ? std::string_view(*text) : kUnreadable;
      return;
    }
    containers_.set(bit_of(object));
    enclosing_.push_back(object);
    composite(object, type);
    enclosing_.pop_back();
  }

  // The text of an object that holds no others, such as a number or a string.
  Read<std::string> scalar(Address object, const TypeInfo& type) {
    const auto real = [&](std::uint32_t index) {
      return get(objects_.memory(), object, Field<double>{layout_.object_header_size() + 8 * index}).value_or(NAN);
    };
    // An instance of a subclass is shown as `Subclass(value)`.
    const auto as = [&](std::string_view base, Read<std::string> text) {
      if (text && type.name != base) text = fmt::format("{}({})", type.name, *text);
      return text;
    };
    switch (type.kind) {
      case Kind::None: return "None";
      case Kind::Bool: return objects_.natural(object) == 0U ? "False" : "True";
      case Kind::Complex: return fmt::format("({}{:+}j)", real(0), real(1));
      case Kind::Float: return as("float", float_text(real(0)));
      case Kind::Class: return fmt::format("<class '{}'>", objects_.name_of_type(object));
      case Kind::Function: {
        const Address code = objects_.member(object, layout_.function.code);
        TRY_SET(const std::string name, objects_.string(objects_.member(code, layout_.code.name), kMaxCharacters));
        return fmt::format("<function {}>", name);
      }
      case Kind::Module: {
        const Address name = objects_.global(object, "__name__").value_or(0);
        return fmt::format("<module '{}'>", objects_.string(name, kMaxCharacters).value_or("?"));
      }
      case Kind::Integer: return as("int", integer(object));
      case Kind::String: return as("str", string(object));
      case Kind::Bytes: return as("bytes", bytes(object));
      default: return fail(Fault::Malformed);
    }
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
    if (digits.count == 1) {
      TRY_SET(const std::int64_t only, digit(0));
      return std::to_string(digits.negative ? -only : only);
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

  Read<std::string> bytes(Address object) {
    TRY_SET(std::string text, cache_.first_bytes(object));
    return literal(std::move(text), cache_.size_of(object), true);
  }

  [[nodiscard]] bool is_too_deep() const {
    return enclosing_.size() > kMaxDepth || std::count(enclosing_.begin(), enclosing_.end(), enclosing_.back()) > 1;
  }

  // Calls `write_item` with the indices of the first `count` of `total` items. `count` is nullopt if they are
  // unreadable.
  template <class Write>
  void list(std::optional<std::size_t> count, std::size_t total, Write write_item) {
    if (!count || (total > 0 && is_too_deep())) {
      text_ += count ? "..." : kUnreadable;
      return;
    }
    std::size_t shown = 0;
    for (; shown < *count && text_.size() < kMaxLength; ++shown) {
      if (shown > 0) text_ += ", ";
      write_item(shown);
    }
    if (shown < total && text_.size() <= kMaxLength)
      text_.append(shown > 0 ? ", … " : "… ").append(with_commas(total - shown)) += " more";
  }

  template <class Item>
  static std::optional<std::size_t> count_of(const Read<std::vector<Item>>& items) {
    return items ? std::optional(items->size()) : std::nullopt;
  }

  void sequence(Address object, bool is_list) {
    const Read<std::vector<Address>> items = objects_.sequence(object, kMaxItems);
    const std::size_t size = cache_.size_of(object);
    Name name;
    OptionSecrets options;
    text_ += is_list ? '[' : '(';
    list(count_of(items), size, [&](std::size_t index) {
      const Address item = (*items)[index];
      const std::string word = cache_.word_in(item);
      const std::size_t hidden = secrets_ == Secrets::Masked ? options.in_next(word).size() : 0;
      if (hidden == 0) {
        named(name, item);
      } else {
        text_ += hidden == word.size() ? std::string(kMask)
                                       : quoted(word.substr(0, word.size() - hidden).append(kMask), false);
      }
      // Headers come as pairs of a name and a value, and a command as a list of words.
      name = (size == 2 && index == 0) || word.starts_with('-') ? cache_.name_in(item) : Name();
    });
    if (!is_list && size == 1 && !is_too_deep()) text_ += ',';
    text_ += is_list ? ']' : ')';
  }

  // Room for the fields of the object that is being written.
  std::vector<NamedValue>& fields_here() {
    std::vector<NamedValue>& room = fields_.at(enclosing_.size() - 1);
    room.clear();
    return room;
  }

  // False if it is no named tuple.
  bool named_tuple(Address object, const TypeInfo& type) {
    if (!type.fields) return false;
    const Read<std::vector<Address>> values = objects_.sequence(object, kMaxItems);
    if (!values || type.fields->size() != values->size()) return false;
    std::vector<NamedValue>& first = fields_here();
    for (const Name& name : *type.fields) first.push_back({name, (*values)[first.size()]});
    text_.append(type.name) += '(';
    fields(first, cache_.size_of(object));
    text_ += ')';
    return true;
  }

  void dict(Address object) {
    const std::uint64_t size = get(objects_.memory(), object, layout_.dict.used).value_or(0);
    const Read<std::vector<Objects::Item>> items = objects_.items(object, is_too_deep() ? 0 : kMaxItems);
    std::vector<NamedValue>& first = fields_here();
    for (std::size_t index = 0; index < count_of(items); ++index)
      first.push_back({cache_.name_in((*items)[index].key), (*items)[index].value});
    mark_secret_values(first);
    text_ += '{';
    list(count_of(items), size, [&](std::size_t index) {
      nested((*items)[index].key);
      text_ += ": ";
      named(first[index].name, first[index].value);
    });
    text_ += '}';
  }

  void set(Address object, std::string_view type) {
    const std::uint64_t size = get(objects_.memory(), object, layout_.set.used).value_or(0);
    const Read<std::vector<Address>> items = objects_.set_items(object, is_too_deep() ? 0 : kMaxItems);
    const bool bare = type == "set" && size > 0;
    text_.append(bare ? "" : type) += bare ? "{" : size > 0 ? "({" : "(";
    list(count_of(items), size, [&](std::size_t index) { nested((*items)[index]); });
    text_ += bare ? "}" : size > 0 ? "})" : ")";
  }

  // Up to `at_most` of them, with those in `__slots__` first.
  void read_attributes(Address object, const TypeInfo& type, std::size_t at_most, std::vector<NamedValue>& found) {
    for (auto slot = type.slots.begin(); slot != type.slots.end() && found.size() < at_most; ++slot) {
      if (const Address value = objects_.word(object + slot->offset)) found.push_back({slot->name, value});
    }
    if (const Read<std::vector<Objects::Item>> own = objects_.own_items(object, at_most - found.size())) {
      for (const auto& [key, value] : *own) found.push_back({cache_.name_in(key), value});
    }
  }

  void instance(Address object, const TypeInfo& type) {
    std::vector<NamedValue>& attributes = fields_here();
    if (!is_too_deep()) read_attributes(object, type, kMaxItems + 1, attributes);
    if (attributes.empty()) {
      fmt::format_to(std::back_inserter(text_), "<{} at {:#x}>", type.name, object);
      return;
    }
    const bool has_more = attributes.size() > kMaxItems;
    if (has_more) attributes.pop_back();
    text_.append(type.name) += '(';
    fields(attributes, attributes.size());
    text_ += has_more ? ", …)" : ")";
  }

  void composite(Address object, const TypeInfo& type) {
    if (type.kind == Kind::Instance) return instance(object, type);
    if (type.kind == Kind::Set) return set(object, type.name);
    if (named_tuple(object, type)) return;
    const bool is_subclass = type.name != "dict" && type.name != "list" && type.name != "tuple";
    if (is_subclass) text_.append(type.name) += '(';
    type.kind == Kind::Dict ? dict(object) : sequence(object, type.kind == Kind::List);
    if (is_subclass) text_ += ')';
  }

  const Objects& objects_;
  const Layout& layout_;
  Secrets secrets_;
  TextStore& store_;
  tsl::robin_map<std::string_view, Name> variable_names_;  // Their texts are in `store_`.

  ReprCache cache_{objects_};
  IntegerMap<std::string_view> stored_;  // The texts of variables' values, by address.
  IntegerMap<Piece> pieces_;             // By address and depth.

  std::vector<NamedValue> variables_;
  std::array<std::vector<NamedValue>, kMaxDepth + 1> fields_;
  std::vector<Address> enclosing_;
  Containers containers_;  // Those in the piece that is being written.
  std::string text_;
};
// NOLINTEND(misc-no-recursion)

Reprs::Reprs(const Objects& objects, Secrets secrets, TextStore& store)
    : writer_(std::make_unique<Writer>(objects, secrets, store)) {}

Reprs::~Reprs() = default;

std::vector<Local> Reprs::of(std::span<const Objects::Attribute> variables) { return writer_->locals(variables); }

void Reprs::forget() { writer_->forget(); }

}  // namespace pystack::python
