#include "image/macho/tables.h"

#include <algorithm>
#include <tuple>

#include "base/leb128.h"
#include "image/symbol_table.h"

namespace pystack::macho {
namespace {

constexpr std::size_t kMaxSymbols = 1 << 22;
constexpr std::size_t kMaxFunctions = 1 << 22;

// Reads a table in order. Past its end or in unreadable memory it returns zeros, which terminate every list in a table.
class TableCursor {
 public:
  TableCursor(PageCache& memory, Range table, std::uint64_t position = 0)
      : memory_(memory), table_(table), position_(position) {}

  std::uint8_t byte() {
    return position_ < table_.size ? get(memory_, table_.start + position_++, Field<std::uint8_t>{0}).value_or(0) : 0;
  }

  std::uint64_t number() {
    return read_leb128([&] { return byte(); }).value_or(0);
  }

  std::string text() {
    std::string text;
    for (std::uint8_t next = 0; text.size() < kMaxSymbolSize && (next = byte()) != 0;) text += static_cast<char>(next);
    return text;
  }

  void go_to(std::uint64_t position) { position_ = position; }
  void skip(std::uint64_t count) { position_ += std::min(count, table_.size); }

 private:
  PageCache& memory_;
  Range table_;
  std::uint64_t position_;
};

// Moves from a trie node to the child whose edge label is a prefix of `rest`, and removes that prefix from `rest`.
bool descend(TableCursor& cursor, std::string_view& rest) {
  cursor.skip(cursor.number());
  for (int children = cursor.byte(); children > 0; --children) {
    const std::string edge = cursor.text();
    const std::uint64_t child = cursor.number();
    if (edge.empty() != rest.empty() || !rest.starts_with(edge)) continue;
    rest.remove_prefix(edge.size());
    cursor.go_to(child);
    return true;
  }
  return false;
}

struct SymbolEntry {
  std::uint32_t name;
  std::uint8_t type, section;
  std::uint16_t description;
  std::uint64_t value;
};

}  // namespace

Address find_exported(PageCache& memory, const Headers& headers, std::string_view name) {
  // The only export flag that we accept. The others mark thread-local, absolute, re-exported and resolver symbols.
  constexpr std::uint64_t kWeak = 4;
  const std::string symbol = "_" + std::string(name);
  TableCursor cursor(memory, headers.exports);
  for (std::string_view rest = symbol; !rest.empty();) {
    if (!descend(cursor, rest)) return 0;
  }
  // Old linkers store a name that is a prefix of other names under an edge with an empty label.
  if (std::string_view nothing; TableCursor(cursor).number() == 0 && !descend(cursor, nothing)) return 0;
  const bool is_symbol = cursor.number() != 0;
  return is_symbol && (cursor.number() & ~kWeak) == 0 ? headers.start + cursor.number() : 0;
}

std::vector<Address> read_function_starts(PageCache& memory, const Headers& headers) {
  std::vector<Address> starts;
  if (headers.function_starts.size == 0) return Symbols(memory, headers).all_within(headers.text);
  TableCursor cursor(memory, headers.function_starts);
  for (Address start = headers.start; starts.size() < kMaxFunctions;) {
    const Address next = start + cursor.number();
    if (next <= start || !headers.text.holds(next)) break;
    starts.push_back(start = next);
  }
  return starts;
}

Symbols::Symbols(PageCache& memory, const Headers& headers) : memory_(memory), names_(headers.names) {
  constexpr std::uint8_t kExternal = 0x01;
  constexpr std::uint8_t kPrivate = 0x10;
  constexpr std::uint8_t kInSection = 0x0E;  // N_SECT. Higher bits (N_STAB) mark debugger entries.
  const std::size_t count = std::min<std::size_t>(headers.symbols.size / sizeof(SymbolEntry), kMaxSymbols);
  for (std::size_t index = 0; index < count; ++index) {
    const auto entry = get(memory, headers.symbols.start + index * sizeof(SymbolEntry), Field<SymbolEntry>{0});
    if (!entry) break;
    if ((entry->type & ~(kExternal | kPrivate)) != kInSection) continue;
    entries_.push_back({entry->value + headers.slide, (entry->type & kExternal) == 0, entry->name});
  }
  std::sort(entries_.begin(), entries_.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.address, a.is_local, a.name) < std::tie(b.address, b.is_local, b.name);
  });
}

std::string Symbols::name_of(const Entry& entry) const {
  std::string name = TableCursor(memory_, names_, entry.name).text();
  return name.starts_with('_') ? name.substr(1) : name;
}

std::string Symbols::name_at(Address address) const {
  const auto entry =
      std::partition_point(entries_.begin(), entries_.end(), [&](const Entry& next) { return next.address < address; });
  return entry != entries_.end() && entry->address == address ? name_of(*entry) : "";
}

std::vector<Address> Symbols::all_within(Range range) const {
  std::vector<Address> addresses;
  bool is_stripped = true;
  for (const Entry& entry : entries_) {
    if (!range.holds(entry.address)) continue;
    if (entry.is_local) is_stripped = false;
    if (addresses.empty() || addresses.back() != entry.address) addresses.push_back(entry.address);
  }
  return is_stripped ? std::vector<Address>() : addresses;
}

Address Symbols::find(std::string_view name) const {
  const auto entry =
      std::find_if(entries_.begin(), entries_.end(), [&](const Entry& next) { return name_of(next) == name; });
  return entry == entries_.end() ? 0 : entry->address;
}

}  // namespace pystack::macho
