#include "python/heap/object_reader.h"

#include <algorithm>
#include <cstring>

namespace pystack::python {
namespace {

using Kind = HeapType::Kind;

constexpr std::uint64_t kMaxSize = std::uint64_t{1} << 44;
constexpr std::uint64_t kMaxSharedKeys = 1 << 12;
constexpr std::uint64_t kMaxFrameWords = 1 << 17;
constexpr std::uint64_t kLargeSize = 64 << 10;  // The end of an object of this size must be readable.

// A table is read in such blocks, and so faster than the target can empty it.
constexpr std::size_t kBlockSize = 4 << 20;

// The members that follow the `PyObject` header, in words. No release since 3.8, or of numpy since 1.7, has moved them.
// NOLINTBEGIN(performance-enum-size,cppcoreguidelines-use-enum-class): they are indexes.
enum ListField : std::size_t { ListAllocated = 2 };
enum ByteArrayField : std::size_t { ByteArrayAllocated = 1, ByteArrayBytes };
enum ArrayField : std::size_t { ArrayItems = 1, ArrayAllocated, ArrayDescription };
enum DequeField : std::size_t { DequeLength = 0, DequeLeftBlock = 1, DequeLeftIndex = 3 };
enum NumpyField : std::size_t { NumpyData, NumpyRank, NumpyShape, NumpyStrides, NumpyBase, NumpyType, NumpyFlags };
enum StringIoField : std::size_t { StringIoBuffer = 0, StringIoAllocated = 3, StringIoWriter = 5 };

// From 3.13. Before, a `SimpleQueue` has a list in place of `get_idx`.
enum RingField : std::size_t { RingGetIndex = 2, RingItems, RingCapacity };
// NOLINTEND(performance-enum-size,cppcoreguidelines-use-enum-class)

// A block of a deque is its left link, the items, and its right link.
constexpr std::uint64_t kDequeBlockItems = 64;

constexpr std::uint64_t kSmallSetSlots = 8;  // They lie in the object.
constexpr Address kHashOfDeleted = ~Address{0};
constexpr std::uint64_t kNumpyOwnsData = 4;
constexpr std::uint32_t kMaxNumpyRank = 64;

// Too large a product stays too large.
std::uint64_t times(std::uint64_t a, std::uint64_t b) { return b != 0 && a > kMaxSize / b ? kMaxSize + 1 : a * b; }

}  // namespace

// As `looks_freed`. The free list of floats overwrites `ob_type`.
HeapType* ObjectReader::type_of(Address object, bool is_guess) {
  const std::byte* header = object % kWord == 0 ? memory_.view(object, layout_.object_header_size()) : nullptr;
  if (header == nullptr) return nullptr;
  const auto may_be_pointer = [&](std::uint64_t count) {
    // In a program that is not position-independent, a pointer may be as small as a count.
    return (count >> 32 & 0xFFFF) != 0 || (is_guess && count % kWord == 0 && count >> 22 != 0 && count >> 31 == 0);
  };
  if (layout_.object.references) {
    const std::uint64_t references = load(header, layout_.object.references);
    if (references == 0 || may_be_pointer(references)) return nullptr;
  } else {
    // `ob_ref_local` and `ob_ref_shared` come just before `ob_type`. The second has two flags as its lowest bits. It
    // may be a little below zero, or below the high bit that defers counting.
    const std::byte* shared_at = header + layout_.object.type.offset - kWord;
    const auto local = load<std::uint32_t>(shared_at - sizeof(std::uint32_t));
    const auto shared = load<std::uint64_t>(shared_at);
    if ((local == 0 && shared >> 2 == 0) || (may_be_pointer(shared) && (~shared >> 32 & 0xFFFF) != 0)) return nullptr;
  }
  return types_.at(load(header, layout_.object.type));
}

// `dk_indices` is followed by room for two thirds as many entries, each of which ends in `me_key` and `me_value`.
ObjectReader::Keys ObjectReader::keys_at(Address keys) const {
  const auto& fields = layout_.keys;
  const std::byte* header = memory_.view(keys, fields.indices);
  if (header == nullptr) return {};
  std::uint64_t slots = load(header, fields.size);
  std::uint64_t index_bytes = times(slots, slots <= 0xFF ? 1 : slots <= 0xFFFF ? 2 : 4);
  if (!fields.size) {  // `dk_log2_size` comes just before `dk_log2_index_bytes`.
    slots = std::uint64_t{1} << (load<std::uint8_t>(header + fields.log2_index_bytes.offset - 1) % 48);
    index_bytes = std::uint64_t{1} << (load(header, fields.log2_index_bytes) % 48);
  }
  const std::size_t stride = (load(header, fields.kind) == 0 ? 3 : 2) * kWord;
  const auto count = std::min(static_cast<std::uint64_t>(load(header, fields.entry_count)), slots);
  const bool is_shared = load<std::uint64_t>(header) != 1;
  return {{keys + fields.indices + index_bytes + stride - 2 * kWord, count, stride, 2},
          is_shared ? 0 : fields.indices + index_bytes + times(2 * slots / 3, stride)};
}

Address ObjectReader::values_of(Address object, const HeapType& type) const {
  return type.shared_keys == 0
             ? 0
             : objects_.values_of(object, word(object + layout_.object.type.offset), type.flags).value_or(0);
}

// A negative offset counts from the end of an object that has items.
Address ObjectReader::dict_of(Address object, const HeapType& type) const {
  if ((type.flags & layout_.type.managed_dict_flag) != 0) {
    const Address dict = word(object - layout_.object.managed_dict_before);
    return dict % 2 == 0 ? dict : 0;
  }
  if (type.dict_offset == 0) return 0;
  const std::uint64_t end = type.basic_size + times(item_count(object, type), type.item_size);
  return word(object + static_cast<Address>(type.dict_offset) +
              (type.dict_offset < 0 ? (end + kWord - 1) / kWord * kWord : 0));
}

// The `ob_size` of an object whose type has a `tp_itemsize`. Generators and frames lack it from 3.11.
std::uint64_t ObjectReader::item_count(Address object, const HeapType& type) const {
  if (type.item_size == 0 || type.kind == Kind::Type) return 0;
  if (type.kind == Kind::Integer) {
    const std::uint64_t digits = objects_.digits(object).value_or(Objects::Digits{}).count;
    return layout_.integer.tag ? std::max<std::uint64_t>(digits, 1) : digits;
  }
  if (type.kind != Kind::Generator && (type.kind != Kind::Frame || !layout_.has_data_stack())) return field(object, 0);
  const Address frame = type.kind == Kind::Generator ? object + layout_.generator.frame
                                                     : objects_.member(object, layout_.frame_object.frame);
  const Address code = layout_.untagged(objects_.member(frame, layout_.frame.executable));
  if (!objects_.has_type(code, "code")) return 0;
  const auto number = [&](Field<std::int32_t> member) { return get(memory_, code, member).value_or(0); };
  const std::int64_t words =
      layout_.code.frame_words
          ? number(layout_.code.frame_words) - static_cast<std::int64_t>(layout_.frame.variables / kWord)
          : std::int64_t{number(layout_.code.variable_words)} + number(layout_.code.stack_words);
  return std::min(static_cast<std::uint64_t>(std::max<std::int64_t>(words, 0)), kMaxFrameWords);
}

// In bytes. A buffer that the array owns is contiguous, so it is as long as its longest axis.
ObjectReader::Table ObjectReader::numpy_buffer(Address array) const {
  if ((field(array, NumpyFlags) & kNumpyOwnsData) == 0) return {};
  const auto rank = std::min(static_cast<std::uint32_t>(field(array, NumpyRank)), kMaxNumpyRank);
  std::uint64_t size = 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::uint64_t length = word(field(array, NumpyShape) + axis * kWord);
    if (length == 0) return {};
    if (length > 1 || rank == 1) size = std::max(size, times(length, word(field(array, NumpyStrides) + axis * kWord)));
  }
  return {field(array, NumpyData), size, 1};
}

// The slots that are not in use are null.
ObjectReader::Table ObjectReader::ring_of(Address queue) const {
  if (objects_.is_of(field(queue, RingGetIndex), Objects::List)) return {};
  return {field(queue, RingItems), field(queue, RingCapacity)};
}

// The memory that the object owns outside itself, as its address and size.
std::pair<Address, std::uint64_t> ObjectReader::buffer_of(Address object, const HeapType& type) const {
  switch (type.kind) {
    case Kind::List:
      return {objects_.member(object, layout_.sequence.list_items), times(field(object, ListAllocated), kWord)};
    case Kind::ByteArray: return {field(object, ByteArrayBytes), field(object, ByteArrayAllocated)};
    case Kind::Deque: {
      const std::uint64_t items = field(object, DequeLeftIndex) + field(object, DequeLength);
      return {0, times((items + kDequeBlockItems - 1) / kDequeBlockItems, (kDequeBlockItems + 2) * kWord)};
    }
    case Kind::Array: {
      // `struct arraydescr` begins with the type code, as a `char` or a pointer to one, and then has the item's size.
      const Address description = field(object, ArrayDescription);
      const bool has_pointer = word(description) >> 40 != 0;
      const auto item_size = get(memory_, description, Field<std::uint32_t>{has_pointer ? 8U : 4U}).value_or(0);
      return {field(object, ArrayItems), times(field(object, ArrayAllocated), item_size)};
    }
    case Kind::NumpyArray: {
      const Table buffer = numpy_buffer(object);
      return {buffer.start, buffer.count};
    }
    case Kind::SimpleQueue: {
      const Table ring = ring_of(object);
      return {ring.start, times(ring.count, kWord)};
    }
    case Kind::StringIo: {
      const Address buffer = field(object, StringIoBuffer);
      return {buffer, buffer == 0 ? 0 : times(field(object, StringIoAllocated), sizeof(char32_t))};
    }
    case Kind::Set: {
      const std::uint64_t slots = get(memory_, object, layout_.set.mask).value_or(0) + 1;
      return {objects_.member(object, layout_.set.table), slots > kSmallSetSlots ? times(slots, 2 * kWord) : 0};
    }
    case Kind::Dict: {
      const Address keys = objects_.member(object, layout_.dict.keys);
      const Keys found = keys_at(keys);
      return {keys, objects_.member(object, layout_.dict.values) != 0 ? times(found.entries.count, kWord) : found.size};
    }
    default: return {};
  }
}

std::optional<std::uint64_t> ObjectReader::size_of(Address object, const HeapType& type) {
  std::uint64_t own = type.basic_size + times(item_count(object, type), type.item_size);
  auto [buffer, buffer_size] = buffer_of(object, type);
  if (type.kind == Kind::String) {
    const Read<Objects::Data> data = objects_.string_data(object);
    if (!data) return std::nullopt;
    const bool is_compact = data->address - object <= layout_.string.compact_data;
    if (is_compact) own = data->address - object;
    buffer = data->address;
    buffer_size = times(data->length + 1, data->width);
  } else if (const Address values = values_of(object, type); values != 0) {
    own += layout_.values.items + keys_at(type.shared_keys).entries.count * kWord;
  }
  const auto is_there = [&](Address start, std::uint64_t size) {
    return size <= kMaxSize && (size < kLargeSize || start == 0 || memory_.view(start + size - 1, 1) != nullptr);
  };
  if (!is_there(object, own) || !is_there(buffer, buffer_size)) return std::nullopt;
  return type.header_size + own + buffer_size;
}

// Copies them into `block_`, since a visitor's own reads may empty the cache.
bool ObjectReader::read_block(Address start, std::size_t size) {
  block_.resize(std::max(block_.size(), size));
  if (size > kPage) {
    ReadRequest request{start, std::span(block_).first(size)};
    return memory_.target().read({&request, 1}) && request.filled;
  }
  const std::byte* bytes = memory_.view(start, size);
  if (bytes != nullptr) std::memcpy(block_.data(), bytes, size);
  return bytes != nullptr;
}

// `locate` returns the table. It is asked again for each block of entries, since a container that grows moves its
// table. One that keeps growing is followed to twice its length. Returns how many entries were gone or unreadable.
template <class Locate, class Visit>
std::uint64_t ObjectReader::each_entry(Locate locate, Visit visit) {
  bool has_failed = false;
  Table table = locate();
  const std::uint64_t first_count = std::min(table.count, kMaxSize);
  std::uint64_t done = 0;
  while (done < std::min(table.count, 2 * first_count)) {
    const std::size_t count = std::min<std::uint64_t>(table.count - done, kBlockSize / table.stride);
    if (read_block(table.start + done * table.stride, (count - 1) * table.stride + table.used * kWord)) {
      for (std::size_t index = 0; index < count; ++index) {
        if (!visit(&block_[index * table.stride])) return 0;
      }
      done += count;
      has_failed = false;
      if (done == table.count) break;
    } else if (std::exchange(has_failed, true)) {
      break;
    }
    memory_.forget();
    table = locate();
  }
  return first_count - std::min(first_count, done);
}

// Visits the entries that are in use, as pairs of words. `length` is the address of their number, and it returns how
// many fewer it has found.
template <class Locate, class IsUsed, class Visit>
std::uint64_t ObjectReader::each_in_hash_table(Locate locate, Address length, IsUsed is_used, Visit visit) {
  std::uint64_t left = std::min(word(length), kMaxSize);
  each_entry(locate, [&](const std::byte* entry) {
    const auto first = load<Address>(entry);
    const auto second = load<Address>(entry + kWord);
    if (!is_used(first, second)) return true;
    if (left == 0) return false;
    --left;
    return visit(first, second);
  });
  return left;
}

template <class Locate>
std::uint64_t ObjectReader::visit_words(Locate locate, Reference::Kind kind, Visitor& visitor) {
  return each_entry(locate, [&](const std::byte* entry) {
    const Address next = kind == Reference::Kind::Guess ? layout_.untagged(load<Address>(entry)) : load<Address>(entry);
    return next == 0 || visitor.visit({next, kind});
  });
}

// Of a split dict or an instance, whose keys are its class's.
void ObjectReader::visit_values(Address keys, Address values, Reference::Kind kind, Visitor& visitor) {
  const Table entries = keys_at(keys).entries;
  const std::uint64_t count = std::min(entries.count, kMaxSharedKeys);
  std::vector<Address>& names = shared_names_[keys];
  while (names.size() < count) {
    names.push_back(word(entries.start + names.size() * entries.stride));
    if (!visitor.visit({names.back(), Reference::Kind::Internal})) return;
  }
  for (std::size_t index = 0; index < count; ++index) {
    const Address value = word(values + layout_.values.items + index * kWord);
    if (value != 0 && !visitor.visit({value, kind, names[index]})) return;
  }
}

// `kind` is `Item` or `Attribute`.
std::uint64_t ObjectReader::visit_dict(Address dict, Reference::Kind kind, Visitor& visitor) {
  if (const Address values = objects_.member(dict, layout_.dict.values); values != 0) {
    visit_values(objects_.member(dict, layout_.dict.keys), values, kind, visitor);
    return 0;
  }
  const auto key_kind = kind == Reference::Kind::Item ? kind : Reference::Kind::Internal;
  return each_in_hash_table([&] { return keys_at(objects_.member(dict, layout_.dict.keys)).entries; },
                            dict + layout_.dict.used.offset,
                            [](Address key, Address value) { return key != 0 && value != 0; },
                            [&](Address key, Address value) {
                              return visitor.visit({key, key_kind}) && visitor.visit({value, kind, key});
                            });
}

std::uint64_t ObjectReader::visit_set(Address set, Visitor& visitor) {
  const auto locate = [&] {
    return Table{objects_.member(set, layout_.set.table), word(set + layout_.set.mask.offset) + 1, 2 * kWord, 2};
  };
  return each_in_hash_table(
      locate, set + layout_.set.used.offset,
      [](Address key, Address hash) { return key != 0 && hash != kHashOfDeleted; },
      [&](Address key, Address /*hash*/) { return visitor.visit({key}); });
}

std::uint64_t ObjectReader::visit_deque(Address deque, Visitor& visitor) {
  std::uint64_t left = std::min(field(deque, DequeLength), kMaxSize);
  std::uint64_t first = field(deque, DequeLeftIndex) % kDequeBlockItems;
  bool goes_on = true;
  for (Address block = field(deque, DequeLeftBlock); left > 0 && block != 0 && goes_on; first = 0) {
    const Table items{block + (1 + first) * kWord, std::min(left, kDequeBlockItems - first)};
    const auto visit = [&](const std::byte* entry) { return goes_on = visitor.visit({load<Address>(entry)}); };
    if (each_entry([&] { return items; }, visit) > 0) break;
    left -= items.count;
    block = word(block + (1 + kDequeBlockItems) * kWord);
  }
  return goes_on ? left : 0;
}

// All the words of a generator or a frame. Which of them are live changes too much between versions to be worth
// knowing, and a stale one mostly leads to an object that has been freed.
ObjectReader::Table ObjectReader::frame_words(Address object, const HeapType& type) const {
  const std::uint64_t size = type.basic_size + std::min(item_count(object, type), kMaxFrameWords) * kWord;
  return {object + layout_.object_header_size(),
          (size - std::min<std::uint64_t>(size, layout_.object_header_size())) / kWord};
}

std::uint64_t ObjectReader::visit_contents(Address object, const HeapType& type, Visitor& visitor) {
  using enum Reference::Kind;
  switch (type.kind) {
    case Kind::Tuple:
      return visit_words([&] { return Table{object + layout_.sequence.tuple_items, field(object, 0)}; }, Item, visitor);
    case Kind::List:
      return visit_words(
          [&] {
            return Table{objects_.member(object, layout_.sequence.list_items), field(object, 0)};
          },
          Item, visitor);
    case Kind::Dict: return visit_dict(object, Item, visitor);
    case Kind::Deque: return visit_deque(object, visitor);
    case Kind::Set: return visit_set(object, visitor);
    case Kind::SimpleQueue: visit_words([&] { return ring_of(object); }, Item, visitor); return 0;
    case Kind::StringIo:
      // From 3.14 that member points to a `PyUnicodeWriter`, which begins with the string so far.
      visitor.visit({word(field(object, StringIoWriter)), Guess});
      return 0;
    case Kind::NumpyArray: {
      if (const Address base = field(object, NumpyBase)) visitor.visit({base, Internal});
      // In `PyArray_Descr`, the letter `kind` follows `typeobj`.
      if (static_cast<char>(field(field(object, NumpyType), 1)) != 'O') return 0;
      const Table buffer = numpy_buffer(object);
      return visit_words([&] { return Table{buffer.start, buffer.count / kWord}; }, Item, visitor);
    }
    case Kind::Generator:
    case Kind::Frame: visit_words([&] { return frame_words(object, type); }, Guess, visitor); return 0;
    case Kind::Other:
      if (type.item_size == kWord)
        visit_words(
            [&] {
              return Table{object + type.basic_size, std::min(field(object, 0), kMaxFrameWords)};
            },
            Guess, visitor);
      return 0;
    default: return 0;
  }
}

std::uint64_t ObjectReader::visit_references(Address object, const HeapType& type, Visitor& visitor) {
  std::uint64_t missed = visit_contents(object, type, visitor);
  for (const auto& [offset, name] : type.slots) {
    if (const Address value = word(object + offset)) visitor.visit({value, Reference::Kind::Slot, name});
  }
  for (const std::uint32_t offset : type.other_words) visitor.visit({word(object + offset), Reference::Kind::Guess});
  if (const Address values = values_of(object, type))
    visit_values(type.shared_keys, values, Reference::Kind::Attribute, visitor);
  if (const Address dict = dict_of(object, type); objects_.is_of(dict, Objects::Dict)) {
    if (visitor.visit({dict, Reference::Kind::OwnDict}))
      missed += visit_dict(dict, Reference::Kind::Attribute, visitor);
  }
  return missed;
}

}  // namespace pystack::python
