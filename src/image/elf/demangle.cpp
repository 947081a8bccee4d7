// Without this, libiberty declares a `basename` that clashes with the C library's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <stdexcept>

#include "image/host_format.h"
#include "image/symbol_table.h"

namespace pystack::elf {
namespace {

// A short symbol can expand to a name of any length, and throwing from this callback is the only way to stop libiberty.
void append_piece(const char* piece, std::size_t size, void* name) {
  if (static_cast<std::string*>(name)->append(piece, size).size() > kMaxSymbolSize) throw std::length_error("name");
}

std::optional<std::string> demangle_with(decltype(rust_demangle_callback) demangler, const std::string& symbol) {
  std::string name;
  try {
    if (demangler(symbol.c_str(), DMGL_NO_OPTS, append_piece, &name) == 0) return std::nullopt;
  } catch (const std::length_error&) {
    return name;
  }
  return name;
}

bool follows_tag(std::string_view text, std::size_t at) { return text[at - 1] == 'F' || text[at - 1] == 'D'; }

// In a Rust v0 symbol, `FG` or `DG` is followed by a count of lifetimes in base 62. libiberty loops over that count, in
// places without calling `append_piece`, so a huge count would hang it. The same letters are harmless inside a name or
// a hash, and only a full parser could tell the two apart. So before a large count, we replace `G` with a letter that
// means nothing there, and restore it in the result.
std::optional<std::string> demangle_rust_v0(std::string symbol) {
  std::string unused = "HJVWZ";
  for (std::size_t at = 1; at < symbol.size(); ++at) {
    if (follows_tag(symbol, at)) std::erase(unused, symbol[at]);
  }
  for (std::size_t at = 0; (at = symbol.find('G', at + 1)) != std::string::npos;) {
    if (!follows_tag(symbol, at) || symbol.find('_', at) - at <= 2) continue;
    if (unused.empty()) return std::nullopt;
    symbol[at] = unused.front();
  }
  std::optional<std::string> name = demangle_with(rust_demangle_callback, symbol);
  for (std::size_t at = 1; name && !unused.empty() && at < name->size(); ++at) {
    if ((*name)[at] == unused.front() && follows_tag(*name, at)) (*name)[at] = 'G';
  }
  return name;
}

}  // namespace

std::optional<std::string> demangle(const std::string& symbol) {
  if (symbol.starts_with("_R")) return demangle_rust_v0(symbol);
  if (!symbol.starts_with('_')) return std::nullopt;
  // Rust's legacy symbols are valid C++ symbols too, so the Rust demangler goes first.
  std::optional<std::string> name = demangle_with(rust_demangle_callback, symbol);
  return name ? name : demangle_with(cplus_demangle_v3_callback, symbol);
}

}  // namespace pystack::elf
