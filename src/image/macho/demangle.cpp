#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "image/macho/macho_image.h"

namespace pystack::macho {
namespace {

// Substitutions and pack expansions repeat earlier parts, so a short symbol can expand to a name of any length.
// `__cxa_demangle` cannot be interrupted, but with this few it writes at most some thousand times the symbol's size.
constexpr int kMaxRepeats = 24;

int count_repeats(std::string_view symbol) {
  int count = 0;
  for (std::size_t at = 0; at + 1 < symbol.size(); ++at) {
    const std::size_t end = symbol.find_first_not_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", at + 1);
    const bool refers = (symbol[at] == 'S' || symbol[at] == 'T') && end < symbol.size() && symbol[end] == '_';
    if (refers || symbol.substr(at, 2) == "Dp" || symbol.substr(at, 2) == "sp") ++count;
  }
  return count;
}

// Strips the parameter list, the qualifiers after it, and the return type that precedes a template function.
std::string_view bare_name(std::string_view name) {
  int depth = 0;
  for (std::size_t at = name.rfind(')') + 1; at-- > 0;) {
    depth += name[at] == ')' ? 1 : name[at] == '(' ? -1 : 0;
    if (depth != 0) continue;
    if (name.find("::", name.rfind(')')) == std::string_view::npos) name = name.substr(0, at);
    break;
  }
  std::size_t start = 0;
  depth = 0;
  for (std::size_t at = 0; name.ends_with('>') && at < std::min(name.size(), name.find("operator")); ++at) {
    depth += name[at] == '(' || name[at] == '<' ? 1 : name[at] == ')' || name[at] == '>' ? -1 : 0;
    if (depth == 0 && name[at] == ' ') start = at + 1;
  }
  return name.substr(start);
}

}  // namespace

std::optional<std::string> demangle(const std::string& symbol) {
  constexpr std::string_view kRustHash = "::h0123456789abcdef";
  if (!symbol.starts_with("_Z") || count_repeats(symbol) > kMaxRepeats) return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  if (!text) return std::nullopt;
  std::string_view name = bare_name(text.get());
  if (symbol.ends_with('E') && name.size() > kRustHash.size() && name.rfind("::h") == name.size() - kRustHash.size()) {
    name.remove_suffix(kRustHash.size());
  }
  return std::string(name);
}

}  // namespace pystack::macho
