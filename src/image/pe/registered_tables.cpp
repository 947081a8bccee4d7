#include "image/pe/registered_tables.h"

namespace pystack::pe {
namespace {

// The addresses that the first bytes of a function take with `lea reg, [rip + distance]`.
std::vector<Address> addresses_in(PageCache& memory, Address function, std::size_t size) {
  constexpr std::size_t kLength = 7;
  std::vector<Address> found;
  for (Address at = function; function != 0 && at + kLength <= function + size; ++at) {
    const auto code = get(memory, at, Field<std::array<std::uint8_t, 3>>{0}).value_or(std::array<std::uint8_t, 3>());
    if ((code[0] & 0xFB) != 0x48 || code[1] != 0x8D || (code[2] & 0xC7) != 5) continue;
    found.push_back(at + kLength + static_cast<Address>(get(memory, at, Field<std::int32_t>{3}).value_or(0)));
  }
  return found;
}

}  // namespace

// The list's head is not exported, and we cannot call `RtlGetFunctionTableListHead` in the target, so we decode that
// function. Wine lacks it and has its own node layout. There, the head is among the addresses that
// `RtlAddFunctionTable` loads.
RegisteredTables::RegisteredTables(PageCache& memory, const Headers& ntdll) : memory_(memory) {
  if (find_export(memory, ntdll, "wine_get_version") == 0) {
    node_ = {{0x30}, {0x10}, {0x54}};  // DYNAMIC_FUNCTION_TABLE
    heads_ = addresses_in(memory, find_export(memory, ntdll, "RtlGetFunctionTableListHead"), 16);
  } else {
    node_ = {{0x10}, {0x20}, {0x28}};
    heads_ = addresses_in(memory, find_export(memory, ntdll, "RtlAddFunctionTable"), 256);
  }
}

// The list is circular and doubly linked, so checking the back links rejects a wrong candidate for the head.
std::optional<std::vector<RegisteredTable>> RegisteredTables::read_list(Address head) const {
  std::vector<RegisteredTable> tables;
  Address previous = head;
  for (std::size_t count = 0; count <= kMaxTables; ++count) {
    const Address node = get_word(memory_, previous).value_or(0);
    if (get_word(memory_, node + kWord) != previous) break;
    if (node == head) return tables;
    const RegisteredTable table{get(memory_, node, node_.base).value_or(0),
                                get(memory_, node, node_.entries).value_or(0),
                                get(memory_, node, node_.count).value_or(0)};
    if (table.entries != 0 && table.count != 0) tables.push_back(table);
    previous = node;
  }
  return std::nullopt;
}

std::optional<std::vector<RegisteredTable>> RegisteredTables::read() const {
  for (const Address head : heads_) {
    if (auto tables = read_list(head)) return tables;
  }
  return std::nullopt;
}

}  // namespace pystack::pe
