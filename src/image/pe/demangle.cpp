#include "image/pe/pe_image.h"

namespace pystack::pe {

// In an MSVC symbol the scopes come innermost first, each ended by `@`, and another `@` ends the list. Symbols with
// templates or back-references are left mangled.
std::optional<std::string> demangle(const std::string& symbol) {
  const bool is_constructor = symbol.starts_with("??0");
  const bool is_destructor = symbol.starts_with("??1");
  const std::size_t end = symbol.find("@@");
  if (!symbol.starts_with('?') || end == std::string::npos) return std::nullopt;
  std::string name;
  for (std::size_t at = is_constructor || is_destructor ? 3 : 1; at <= end; at = symbol.find('@', at) + 1) {
    const std::string part = symbol.substr(at, symbol.find('@', at) - at);
    if (part.empty() || part[0] == '?' || (part[0] >= '0' && part[0] <= '9')) return std::nullopt;
    if (name.empty() && (is_constructor || is_destructor)) name = is_destructor ? '~' + part : part;
    name.insert(0, name.empty() ? part : part + "::");
  }
  return name;
}

}  // namespace pystack::pe
