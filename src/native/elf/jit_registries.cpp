#include "native/elf/jit_registries.h"

#include <algorithm>

#include "base/cycle_guard.h"
#include "image/elf/dynamic_symbols.h"
#include "image/elf/elf_file.h"
#include "image/elf/frame_table.h"

namespace pystack::native {
namespace {

using elf::read_struct;

constexpr std::size_t kMaxFingerprintSize = 1024;

// `struct object` in libgcc's unwind-dw2-fde.h.
struct FrameObject {
  Address first_code, text, data, table;
  std::uint64_t flags;
  Address next;

  static constexpr std::uint64_t kSorted = 1;     // `table` leads to a vector that begins with the table's address.
  static constexpr std::uint64_t kFromArray = 2;  // It is an array of tables, which no JIT is known to use.
};

// `struct btree_node` in libgcc's unwind-dw2-btree.h.
struct TreeNode {
  std::uint64_t lock;
  std::uint32_t count, type;
  std::array<Address, 30> words;  // Pairs that end in a child, or triples that end in an object.

  static constexpr std::uint32_t kInner = 0;
  static constexpr std::uint32_t kLeaf = 1;
};

// `jit_descriptor` and `jit_code_entry`, from "JIT Interface" in GDB's manual.
struct Descriptor {
  std::uint32_t version, action;
  Address relevant, first;
};

struct CodeEntry {
  Address next, previous, image;
  std::uint64_t size;
};

}  // namespace

void JitRegistry::Item::add(JitFunction function) {
  size += sizeof function + function.name.size() + function.fingerprint.bytes.size();
  functions.push_back(std::make_shared<JitFunction>(std::move(function)));
}

bool JitRegistry::read(std::span<const Address> roots) {
  std::vector<Place> places;
  for (const Address root : roots) list(root, places);

  FingerprintCheck check;
  for (const auto& [address, item] : items_) check.add(item.fingerprint);
  check.verify(memory_.target());
  IntegerMap<bool> is_intact;
  for (const auto& [address, item] : items_) is_intact.emplace(address, check.holds(is_intact.size()));

  IntegerMap<Item> items;
  bool loaded = false;
  std::vector<Address> order;
  std::size_t size = 0;
  for (const Place& place : places) {
    if (size > kMaxSize || items.contains(place.address)) continue;
    const bool is_known = is_intact[place.address];
    items[place.address] = is_known ? std::move(items_[place.address]) : load(place);
    order.push_back(place.address);
    size += items[place.address].size;
    loaded = loaded || !is_known;
  }
  const bool changed = loaded || items.size() != items_.size();
  items_ = std::move(items);
  if (!changed) return false;
  functions_.clear();
  for (const Address address : order) {
    for (const JitPointer& function : items_[address].functions) functions_.add(function);
  }
  return true;
}

void JitRegistry::invalidate(const JitFunction& function) {
  for (auto item = items_.begin(); item != items_.end(); ++item) {
    const std::vector<JitPointer>& functions = item->second.functions;
    if (std::any_of(functions.begin(), functions.end(),
                    [&](const JitPointer& next) { return next.get() == &function; })) {
      item.value().fingerprint = {0, {std::byte{0}}};  // Address 0 is unreadable, so this never matches.
    }
  }
}

void GdbRegistry::list(Address root, std::vector<Place>& places) {
  const Descriptor descriptor = read_struct<Descriptor>(memory_, root).value_or(Descriptor{});
  const auto first = static_cast<std::ptrdiff_t>(places.size());
  CycleGuard guard;
  for (Address next = descriptor.version == 1 ? descriptor.first : 0; next != 0 && !guard.has_looped(next);) {
    const Read<CodeEntry> entry = read_struct<CodeEntry>(memory_, next);
    if (!entry || places.size() >= kMaxItems) break;
    places.push_back({entry->image, entry->size});
    next = entry->next;
  }
  std::reverse(places.begin() + first, places.end());
}

JitRegistry::Item GdbRegistry::load(Place place) {
  std::vector<std::byte> bytes;
  if (place.size <= kMaxImageSize) bytes = memory_.copy(place.address, place.size).value_or(bytes);
  if (bytes.size() < sizeof(Elf64_Ehdr)) return {{}, Fingerprint::take(memory_, place.address, kWord)};
  const auto fingerprint_at = [&](std::size_t offset, std::size_t size) {
    const std::span<const std::byte> rest = std::span(bytes).subspan(std::min(offset, bytes.size()));
    const std::span<const std::byte> part = rest.first(std::min({size, rest.size(), kMaxFingerprintSize}));
    return Fingerprint{place.address + offset, {part.begin(), part.end()}};
  };
  // The section headers are the fingerprint, since they hold the address of the code.
  const auto header = pystack::load<Elf64_Ehdr>(bytes.data());
  Item item{{}, fingerprint_at(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)), bytes.size()};

  std::vector<std::byte> copy = bytes;
  const auto origin = reinterpret_cast<std::uintptr_t>(copy.data());
  const elf::ElfFile image(std::move(copy));
  const elf::ElfFile::Section frames = image.section(".eh_frame");
  std::span<const std::byte> table_bytes = frames.bytes;
  // LLVM applies relocations only to the loaded `.eh_frame`, not to the one in the registered image.
  std::vector<std::byte> loaded;
  if (image.has(".rela.eh_frame") && frames.address != 0) {
    table_bytes = loaded = memory_.copy(frames.address, frames.bytes.size()).value_or(loaded);
  }
  const auto table = std::make_shared<elf::FrameTable>(
      table_bytes.empty() ? elf::FrameTable::of_debug_frame(image.section(".debug_frame").bytes)
                          : elf::FrameTable::of_eh_frame(table_bytes, frames.address, image.section(".text").address));
  image.for_each_symbol([&](const elf::ElfFile::Symbol& symbol) {
    if (!symbol.is_code || symbol.size == 0 || symbol.name.empty() || item.size > kMaxSize) return;
    const std::size_t name_offset = reinterpret_cast<std::uintptr_t>(symbol.name.data()) - origin;
    item.add({symbol.address, symbol.address + symbol.size, readable_name(symbol.name), table,
              fingerprint_at(name_offset, symbol.name.size() + 1)});
  });
  return item;
}

// The address of the `.eh_frame` of a libgcc `struct object`, or 0 if `object` does not point to one.
Address FrameRegistry::table_of(Address object) {
  const Read<FrameObject> fields = read_struct<FrameObject>(memory_, object);
  if (!fields || fields->flags >> 32 != 0 || (fields->flags & FrameObject::kFromArray) != 0) return 0;
  const bool is_sorted = (fields->flags & FrameObject::kSorted) != 0;
  const Address table = is_sorted ? get_word(memory_, fields->table).value_or(0) : fields->table;
  // A table begins with a CIE: a length, a zero, and a version.
  const auto start = read_struct<std::array<std::uint32_t, 3>>(memory_, table).value_or(std::array<std::uint32_t, 3>{});
  const std::uint32_t version = start[2] & 0xFF;
  return start[0] != 0 && start[1] == 0 && (version == 1 || version == 3 || version == 4) ? table : 0;
}

bool FrameRegistry::list_tree(Address node, std::vector<Place>& places) {
  const std::size_t count_before = places.size();
  std::vector<Address> pending{node};
  for (std::size_t nodes = 0; !pending.empty() && nodes < kMaxItems && places.size() < kMaxItems; ++nodes) {
    const TreeNode fields = read_struct<TreeNode>(memory_, pending.back()).value_or(TreeNode{});
    pending.pop_back();
    const std::size_t width = fields.type == TreeNode::kInner ? 2 : 3;
    if (fields.type > TreeNode::kLeaf || fields.count * width > fields.words.size()) continue;
    for (std::size_t index = 1; index <= fields.count; ++index) {
      const Address link = fields.words[index * width - 1];
      if (fields.type == TreeNode::kInner) {
        pending.push_back(link);
      } else if (const Address table = table_of(link)) {
        places.push_back({table, 0});
      }
    }
  }
  return places.size() > count_before;
}

void FrameRegistry::list(Address root, std::vector<Place>& places) {
  Address next = get_word(memory_, root).value_or(0);
  if (next == 0 || next % kWord != 0 || list_tree(next, places)) return;
  for (CycleGuard guard; next != 0 && !guard.has_looped(next) && places.size() < kMaxItems;) {
    const Address table = table_of(next);
    if (table == 0) break;
    places.push_back({table, 0});
    next = read_struct<FrameObject>(memory_, next).value_or(FrameObject{}).next;
  }
}

JitRegistry::Item FrameRegistry::load(Place place) {
  const auto table = std::make_shared<elf::FrameTable>(elf::FrameTable::read(memory_, place.address));
  const auto fingerprint_at = [&](std::size_t offset, std::size_t size) {
    const std::span<const std::byte> rest = table->bytes().subspan(offset);
    const std::span<const std::byte> part = rest.first(std::min(size, rest.size()));
    return Fingerprint{place.address + offset, {part.begin(), part.end()}};
  };
  Item item{{}, fingerprint_at(0, kMaxFingerprintSize), table->bytes().size()};
  for (const elf::FrameTable::Function& function : table->functions()) {
    item.add({function.start, function.end, {}, table, fingerprint_at(function.entry, 8 * kWord)});
  }
  return item;
}

}  // namespace pystack::native
