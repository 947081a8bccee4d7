#include "base/source_secrets.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/option_secrets.h"
#include "base/secrets.h"

namespace pystack {
namespace {

// A number with fewer digits is more likely a count or a flag than a PIN.
constexpr std::size_t kShortestSecretNumber = 4;

bool is_digit(char next) { return next >= '0' && next <= '9'; }
bool is_in_word(char next) {
  return is_digit(next) || (next >= 'a' && next <= 'z') || (next >= 'A' && next <= 'Z') || next == '_' ||
         (next & 0x80) != 0;
}

class Masker {
 public:
  explicit Masker(std::string_view source) : source_(source) {}

  std::string run() && {
    while (at_ < source_.size()) {
      const char next = source_[at_];
      if (next == '"' || next == '\'') {
        string();
      } else if (next == '#') {
        comment();
      } else if (is_in_word(next)) {
        word();
      } else {
        punctuation(source_[at_++]);
      }
    }
    return std::move(result_.append(source_.substr(copied_)));
  }

 private:
  // How likely a literal is to be a secret. `Value` is assigned to a secret's name. `Argument` is passed to a call
  // whose result is, and may be just a query or a URL.
  enum class Secrecy : std::uint8_t { None, Argument, Value };

  // What is being read inside one pair of brackets: an argument, an item or, outside all brackets, a statement.
  struct Item {
    char bracket = 0;
    Secrecy of_all = Secrecy::None;            // Applies to every item between these brackets.
    bool has_key = false;                      // The brackets' first item names what is looked up: `headers["token"]`.
    bool is_in_value = false;                  // The rest of this item is a secret's value.
    bool gives_value = false;                  // The next item is a secret: `getenv("PASSWORD", "default")`.
    bool opens_block = false;                  // It is a statement that a colon ends.
    std::vector<std::string_view> names = {};  // Its words and strings since the last operator.
    OptionSecrets options = {};
  };

  [[nodiscard]] Secrecy secrecy() const { return items_.back().is_in_value ? Secrecy::Value : items_.back().of_all; }

  // Whether the string just scanned is the left side of a comparison such as `"…" == password`.
  [[nodiscard]] bool is_compared_with_secret() const {
    constexpr std::size_t kLookAhead = 80;
    std::string_view rest = source_.substr(at_, kLookAhead);
    if (!rest.starts_with(" == ") && !rest.starts_with(" != ")) return false;
    rest.remove_prefix(4);
    return names_secret({rest.begin(), std::find_if_not(rest.begin(), rest.end(), is_in_setting_name)});
  }

  void replace(std::string_view part, const std::string& text) {
    const auto begin = static_cast<std::size_t>(part.data() - source_.data());
    result_.append(source_.substr(copied_, begin - copied_)).append(text);
    copied_ = begin + part.size();
  }

  std::string_view take_line() {
    const std::string_view line = source_.substr(at_, source_.find_first_of("\r\n", at_) - at_);
    at_ += line.size();
    return line;
  }

  // Text after `#` may be commented-out code or a C preprocessor directive, so it can hold secrets too.
  void comment() {
    const std::string_view line = take_line();
    const std::size_t quote = std::min(line.find('"'), line.size());
    const bool defines_secret = line.starts_with("#define") && names_secret(line.substr(0, quote));
    defines_secret ? replace(line.substr(quote), wholly_masked(line.substr(quote)))
                   : replace(line, masked_template(line));
  }

  std::string_view take_string() {
    const std::string triple(3, source_[at_]);
    const std::string_view quote = source_.substr(at_, source_.substr(at_).starts_with(triple) ? 3 : 1);
    const std::size_t begin = at_ += quote.size();
    const auto ends_line = [&] { return quote.size() == 1 && (source_[at_] == '\n' || source_[at_] == '\r'); };
    while (at_ < source_.size() && !source_.substr(at_).starts_with(quote) && !ends_line()) {
      at_ += source_.substr(at_).starts_with("\\\r\n") ? 3 : source_[at_] == '\\' ? 2 : 1;
    }
    at_ = std::min(at_, source_.size());
    const std::string_view text = source_.substr(begin, at_ - begin);
    if (source_.substr(at_).starts_with(quote)) at_ += quote.size();
    return text;
  }

  void string() {
    const std::string_view text = take_string();
    Item& item = items_.back();
    const bool is_name = std::all_of(text.begin(), text.end(), is_in_setting_name);
    const bool is_key = is_name && (item.has_key || (item.bracket == '{' && source_.substr(at_).starts_with(':')));
    const bool is_word = text.find(' ') == std::string_view::npos && text.find("://") == std::string_view::npos;
    const bool is_secret =
        secrecy() == Secrecy::Value || (secrecy() == Secrecy::Argument && is_word) || is_compared_with_secret();
    const std::string_view value = item.bracket == '[' && is_word ? item.options.in_next(text) : std::string_view();
    if (is_secret && !is_key && std::any_of(text.begin(), text.end(), is_in_word))
      return replace(text, wholly_masked(text));
    value.empty() ? replace(text, masked_template(text)) : replace(value, wholly_masked(value));
    if (!is_name) return;
    item.names.push_back(text);
    item.gives_value = names_secret(text);
  }

  // Called at an operator: the rest of the item is a secret if a name before the operator is a secret's.
  void begin_value() {
    Item& item = items_.back();
    item.is_in_value = item.is_in_value || std::any_of(item.names.begin(), item.names.end(), names_secret);
    item.names.clear();
    item.gives_value = false;
  }

  void word() {
    constexpr std::array<std::string_view, 9> kBlocks{"if",   "elif",   "else", "for",  "while",
                                                      "with", "except", "def",  "class"};
    const auto end = std::find_if_not(source_.begin() + static_cast<std::ptrdiff_t>(at_), source_.end(), is_in_word);
    const std::string_view text = source_.substr(at_, static_cast<std::size_t>(end - source_.begin()) - at_);
    at_ += text.size();
    Item& item = items_.back();
    item.opens_block = item.opens_block || std::count(kBlocks.begin(), kBlocks.end(), text) > 0;
    if (is_digit(text[0])) {
      if (secrecy() == Secrecy::Value && text.size() >= kShortestSecretNumber) replace(text, std::string(kMask));
    } else if (text == "and" && item.opens_block) {
      end_item(false);
    } else if ((text == "or" && !item.opens_block) || (text == "in" && !item.names.empty() && item.names[0] != "for")) {
      begin_value();
    } else {
      item.names.push_back(text);
    }
  }

  // The arguments of a call such as `set_password("…")` are secrets. Those after `def`, `class` and `raise` are not.
  void open(char bracket) {
    const std::vector<std::string_view>& names = items_.back().names;
    const bool follows_word = at_ >= 2 && is_in_word(source_[at_ - 2]) && !names.empty();
    const std::string_view callee = follows_word && bracket == '(' ? names.back() : std::string_view();
    const bool is_call = !callee.empty() && names[0] != "def" && names[0] != "class" && names[0] != "raise" &&
                         (names.size() < 2 || names[1] != "def");
    const bool looks_up = callee == "get" || callee == "getenv" || callee == "pop" || (follows_word && bracket == '[');
    const Secrecy passed_on = is_call && !looks_up ? std::min(secrecy(), Secrecy::Argument) : secrecy();
    items_.push_back(
        {bracket, is_call && (callee == "login" || names_secret(callee)) ? Secrecy::Value : passed_on, looks_up});
  }

  // A subscript's key becomes a name of the enclosing item, for `os.environ["PASSWORD"] = "…"`.
  void close() {
    if (items_.size() == 1) return;
    const Item inner = std::move(items_.back());
    items_.pop_back();
    if (inner.has_key && !inner.names.empty()) items_.back().names.push_back(inner.names.back());
  }

  void end_item(bool next_is_value) {
    Item& item = items_.back();
    item.names.clear();
    item.is_in_value = next_is_value;
    item.has_key = item.gives_value = false;
  }

  void punctuation(char next) {
    Item& item = items_.back();
    const bool is_statement = items_.size() == 1;
    if (next == '(' || next == '[' || next == '{') {
      open(next);
    } else if (next == ')' || next == ']' || next == '}') {
      close();
    } else if (next == '=' || (next == ':' && !is_statement)) {
      begin_value();
    } else if (next == '\\') {
      at_ += source_.substr(at_).starts_with("\r\n") ? 2 : 1;
    } else if (next == ';' || (next == ':' && item.opens_block && !source_.substr(at_).starts_with('=')) ||
               (is_statement ? next == '\n' || next == '\r' : next == ',')) {
      item.opens_block = false;
      end_item(next == ',' && item.gives_value);
    }
  }

  std::string_view source_;
  std::size_t at_ = 0;
  std::size_t copied_ = 0;  // The number of source bytes that `result_` covers so far.
  std::string result_;
  std::vector<Item> items_{Item{}};
};

}  // namespace

std::string masked_source(std::string_view source) { return Masker(source).run(); }

}  // namespace pystack
