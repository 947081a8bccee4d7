#include "python/inspect/call_identity.h"

#include <algorithm>

#include "python/inspect/bytecode.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxCallers = 4;
constexpr std::size_t kMaxVariables = 32;  // Of each frame.
constexpr std::size_t kMaxBytes = 128;     // Of each value.
constexpr std::size_t kMaxLoops = 4;

class Hasher {
 public:
  explicit Hasher(const Variables& variables) : variables_(variables), objects_(variables.objects()) {}

  [[nodiscard]] std::uint64_t hash() const { return hash_; }

  void add(std::uint64_t word) { hash_ = MixingHash()(hash_ + word + 1); }

  // A freed object's address goes to the next one of its size, so the address alone often repeats.
  void add_with_value(Address object) {
    add(object);
    if (const Read<Objects::Digits> number = objects_.digits(object)) {
      add_bytes(number->address, number->count * sizeof(std::uint32_t));
    } else if (const Read<Objects::Data> text = objects_.string_data(object)) {
      add_bytes(text->address, text->length * text->width);
    } else if (const Read<Objects::Data> bytes = objects_.bytes_data(object)) {
      add_bytes(bytes->address, bytes->length);
    } else if (objects_.has_type(object, "float")) {
      add(objects_.first_member(object));
    }
  }

  // A `for` keeps its iterator at the bottom of the value stack, where no callee can advance it unless it has other
  // references. Its first two members hold its place.
  void add_loops(const LiveFrame& frame) {
    const Layout& layout = objects_.layout();
    for (std::size_t slot = 0; slot < std::min(kMaxLoops, frame.code->stack_size / kWord); ++slot) {
      const Address iterator = variables_.operand(frame, slot);
      const auto is_a = [&](std::string_view type) { return objects_.has_type(iterator, type); };
      if (!is_a("range_iterator") && !is_a("list_iterator") && !is_a("tuple_iterator") && !is_a("enumerate") &&
          !is_a("itertools.count"))
        return;
      if (static_cast<std::uint32_t>(get(objects_.memory(), iterator, layout.object.references).value_or(0)) == 1)
        add_bytes(iterator + layout.object_header_size(), 2 * kWord);
    }
  }

 private:
  void add_bytes(Address address, std::size_t size) {
    size = std::min(size, kMaxBytes);
    if (const std::byte* bytes = objects_.memory().view(address, size))
      add(std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes), size}));
  }

  const Variables& variables_;
  const Objects& objects_;
  std::uint64_t hash_ = 0;
};

}  // namespace

std::uint64_t identify_call(const Variables& variables, std::span<const LiveFrame> frames) {
  Hasher hasher(variables);
  for (std::size_t distance = 0; distance <= kMaxCallers && distance < frames.size(); ++distance) {
    const LiveFrame& frame = frames[frames.size() - 1 - distance];
    hasher.add(frame.code->address);
    // A coroutine stands at another instruction while it is suspended than while its callee runs.
    if (distance > 0 && !frame.code->is_resumable) hasher.add(frame.unit);
    if (distance == 1) hasher.add_loops(frame);
    for (std::size_t index = 0; index < std::min(variables.scope(*frame.code).variables.size(), kMaxVariables);
         ++index) {
      if (distance == 0 && bytecode_of(variables, *frame.code).is_rebound[index]) continue;
      const Address object = variables.slot(frame, index);
      distance <= 1 ? hasher.add_with_value(object) : hasher.add(object);
    }
  }
  return hasher.hash();
}

}  // namespace pystack::python
