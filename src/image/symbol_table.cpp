#include "image/symbol_table.h"

#include <algorithm>
#include <tuple>

#include "image/host_format.h"

namespace pystack {
namespace {

constexpr std::size_t kMaxNamesSize = 1 << 30;

// Symbols that may lie between the start of a function and an address in it: aliases and labels.
constexpr std::ptrdiff_t kMaxInBetween = 32;

bool is_compiler_suffix(std::string_view suffix) {
  const std::initializer_list<std::string_view> kinds{".cold",       ".part.", ".isra.",   ".constprop.", ".lto_priv.",
                                                      ".localalias", ".llvm.", ".__uniq.", ".warm"};
  return std::any_of(kinds.begin(), kinds.end(), [&](std::string_view kind) { return suffix.starts_with(kind); });
}

}  // namespace

std::string_view bounded_name(const char* text) {
  std::size_t size = 0;
  while (text != nullptr && size < kMaxSymbolSize && text[size] != '\0') ++size;
  return {text, size};
}

std::string cut_name(std::string_view name) {
  return name.size() > kMaxNameSize ? std::string(name.substr(0, kMaxNameSize)) + "…" : std::string(name);
}

std::string readable_name(std::string_view symbol) {
  symbol = symbol.substr(0, kMaxSymbolSize);
  // Drops "@VERSION". In MSVC's names, `@` is syntax.
  if (!symbol.starts_with('?')) symbol = symbol.substr(0, symbol.find('@', 1));
  for (std::size_t dot = symbol.find('.', 1); dot != std::string_view::npos; dot = symbol.find('.', dot + 1)) {
    if (is_compiler_suffix(symbol.substr(dot))) symbol = symbol.substr(0, dot);
  }
  std::string name(symbol);
  name = host_format::demangle(name).value_or(name);
  for (std::size_t tag = 0; (tag = name.find("[abi:", tag)) != std::string::npos;) {
    name.erase(tag, std::min(name.find(']', tag), name.size()) + 1 - tag);
  }
  return cut_name(name);
}

void SymbolTable::add(Address start, std::size_t size, std::string_view name, bool exported) {
  name = name.substr(0, kMaxSymbolSize);
  if (name.empty() || names_.size() > kMaxNamesSize) return;
  const std::size_t underscores = std::min<std::size_t>(name.find_first_not_of('_'), 3);
  const std::size_t brevity = 255 - std::min<std::size_t>({name.size(), name.find('@'), 255});
  const auto rank = static_cast<std::uint16_t>((exported ? 1 << 10 : 0) | (3 - underscores) << 8 | brevity);
  entries_.push_back(
      {start, size, static_cast<std::uint32_t>(names_.size()), static_cast<std::uint16_t>(name.size()), rank});
  names_ += name;
  sorted_ = false;
}

std::optional<SymbolTable::Symbol> SymbolTable::find(Address address, Address function_start) {
  if (!sorted_) {
    std::sort(entries_.begin(), entries_.end(), [](const Entry& a, const Entry& b) {
      return std::tie(a.start, a.rank, b.name) < std::tie(b.start, b.rank, a.name);
    });
    sorted_ = true;
  }
  const auto end =
      std::partition_point(entries_.begin(), entries_.end(), [&](const Entry& next) { return next.start <= address; });
  for (auto entry = end; entry != entries_.begin() && end - entry < kMaxInBetween;) {
    --entry;
    if (entry->size == 0 ? entry->start == function_start && function_start != 0
                         : address - entry->start < entry->size) {
      return Symbol{entry->start, std::string_view(names_).substr(entry->name, entry->name_size)};
    }
  }
  return std::nullopt;
}

}  // namespace pystack
