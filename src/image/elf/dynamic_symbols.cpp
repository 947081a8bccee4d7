#include "image/elf/dynamic_symbols.h"

#include <libelf.h>

#include <algorithm>
#include <string>

namespace pystack::elf {
namespace {

constexpr std::size_t kMaxDynamicEntries = 1 << 14;
constexpr std::uint32_t kMaxChainLength = 1 << 14;
constexpr std::uint32_t kMaxSymbols = 1 << 20;
constexpr std::size_t kMaxStringsSize = 64 << 20;

struct Tables {
  Address symbols = 0;
  Address strings = 0;
  Address gnu_hash = 0;
  Address sysv_hash = 0;
  std::size_t strings_size = 0;
};

Read<Tables> read_tables(PageCache& memory, Address dynamic, Address bias) {
  Tables tables;
  for (std::size_t index = 0; index < kMaxDynamicEntries; ++index) {
    TRY_SET(const Elf64_Dyn entry, read_struct<Elf64_Dyn>(memory, dynamic + index * sizeof(Elf64_Dyn)));
    // glibc relocates these entries in place, and musl does not.
    const Address address = entry.d_un.d_ptr < bias ? entry.d_un.d_ptr + bias : entry.d_un.d_ptr;
    switch (entry.d_tag) {
      case DT_NULL: return tables;
      case DT_SYMTAB: tables.symbols = address; break;
      case DT_STRTAB: tables.strings = address; break;
      case DT_STRSZ: tables.strings_size = entry.d_un.d_val; break;
      case DT_GNU_HASH: tables.gnu_hash = address; break;
      case DT_HASH: tables.sysv_hash = address; break;
      default: break;
    }
  }
  return fail(Fault::TooLarge);
}

class Lookup {
 public:
  Lookup(PageCache& memory, const Tables& tables, std::string_view name)
      : memory_(memory), tables_(tables), name_(name) {}

  // Both return the symbol's link-time address, or 0.
  Read<Address> by_gnu_hash() {
    TRY_SET(const std::uint32_t bucket_count, word(tables_.gnu_hash, 0));
    TRY_SET(const std::uint32_t first_hashed, word(tables_.gnu_hash, 1));
    TRY_SET(const std::uint32_t bloom_words, word(tables_.gnu_hash, 2));
    if (bucket_count == 0) return 0;
    const auto hash = static_cast<std::uint32_t>(elf_gnu_hash(name_.c_str()));
    const Address buckets = tables_.gnu_hash + 16 + kWord * bloom_words;
    TRY_SET(const std::uint32_t first, word(buckets, hash % bucket_count));
    for (std::uint32_t index = first; index >= first_hashed && index - first < kMaxChainLength; ++index) {
      // A chain holds each symbol's hash, whose lowest bit marks the last.
      TRY_SET(const std::uint32_t link, word(buckets, std::uint64_t{bucket_count} + index - first_hashed));
      if (const Address value = (link | 1) == (hash | 1) ? value_if_named(index) : 0) return value;
      if (link & 1) break;
    }
    return 0;
  }

  Read<Address> by_sysv_hash() {
    TRY_SET(const std::uint32_t bucket_count, word(tables_.sysv_hash, 0));
    if (bucket_count == 0) return 0;
    TRY_SET(std::uint32_t index, word(tables_.sysv_hash, 2 + elf_hash(name_.c_str()) % bucket_count));
    for (std::uint32_t steps = 0; index != STN_UNDEF && steps < kMaxChainLength; ++steps) {
      if (const Address value = value_if_named(index)) return value;
      TRY_SET(index, word(tables_.sysv_hash, std::uint64_t{2} + bucket_count + index));
    }
    return 0;
  }

  // Only the hash tables give the number of symbols. DT_HASH states it. With DT_GNU_HASH, the last symbol ends the
  // chain that starts at the highest index.
  Read<std::uint32_t> count_symbols() {
    if (tables_.sysv_hash != 0) return word(tables_.sysv_hash, 1);
    TRY_SET(const std::uint32_t bucket_count, word(tables_.gnu_hash, 0));
    TRY_SET(const std::uint32_t first_hashed, word(tables_.gnu_hash, 1));
    TRY_SET(const std::uint32_t bloom_words, word(tables_.gnu_hash, 2));
    const Address buckets = tables_.gnu_hash + 16 + kWord * bloom_words;
    std::uint32_t index = 0;
    for (std::uint32_t bucket = 0; bucket < std::min(bucket_count, kMaxSymbols); ++bucket) {
      TRY_SET(const std::uint32_t first, word(buckets, bucket));
      index = std::max(index, first);
    }
    for (; index >= first_hashed && index < kMaxSymbols; ++index) {
      TRY_SET(const std::uint32_t link, word(buckets, std::uint64_t{bucket_count} + index - first_hashed));
      if (link & 1) return index + 1;
    }
    return index;
  }

 private:
  Read<std::uint32_t> word(Address table, std::uint64_t index) {
    return read_struct<std::uint32_t>(memory_, table + 4 * index);
  }

  Address value_if_named(std::uint32_t index) {
    const Read<Elf64_Sym> symbol = read_struct<Elf64_Sym>(memory_, tables_.symbols + index * sizeof(Elf64_Sym));
    if (!symbol || symbol->st_shndx == SHN_UNDEF) return 0;
    const std::byte* text = memory_.view(tables_.strings + symbol->st_name, name_.size() + 1);
    return text != nullptr && std::memcmp(text, name_.c_str(), name_.size() + 1) == 0 ? symbol->st_value : 0;
  }

  PageCache& memory_;
  Tables tables_;
  std::string name_;
};

}  // namespace

Read<Address> find_dynamic_symbol(PageCache& memory, Address dynamic, Address bias, std::string_view name) {
  TRY_SET(const Tables tables, read_tables(memory, dynamic, bias));
  Lookup lookup(memory, tables, name);
  TRY_SET(const Address value, tables.gnu_hash != 0 ? lookup.by_gnu_hash() : lookup.by_sysv_hash());
  return value == 0 ? 0 : value + bias;
}

Read<void> add_dynamic_functions(PageCache& memory, Address dynamic, Address bias, SymbolTable& table) {
  TRY_SET(const Tables tables, read_tables(memory, dynamic, bias));
  TRY_SET(const std::uint32_t count, Lookup(memory, tables, "").count_symbols());
  if (count > kMaxSymbols || tables.strings_size > kMaxStringsSize) return fail(Fault::TooLarge);
  std::string strings(tables.strings_size, '\0');
  TRY(memory.target().read_into(tables.strings, std::as_writable_bytes(std::span(strings))));
  for (std::uint32_t index = 0; index < count; ++index) {
    TRY_SET(const Elf64_Sym symbol, read_struct<Elf64_Sym>(memory, tables.symbols + index * sizeof(Elf64_Sym)));
    if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    if (symbol.st_name >= strings.size()) return fail(Fault::Malformed);
    table.add(symbol.st_value, symbol.st_size, bounded_name(&strings[symbol.st_name]), true);
  }
  return {};
}

}  // namespace pystack::elf
