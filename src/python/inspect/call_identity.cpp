#include "python/inspect/call_identity.h"

#include <algorithm>
#include <array>

#include "python/inspect/bytecode.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxCallers = 4;
constexpr std::size_t kMaxVariables = 32;  // Of each frame.
constexpr std::size_t kMaxBytes = 128;     // Of each value.
constexpr std::size_t kMaxLoops = 4;

constexpr std::array<std::string_view, 9> kIterators{"range_iterator",    "list_iterator",    "tuple_iterator",
                                                     "set_iterator",      "dict_keyiterator", "dict_valueiterator",
                                                     "dict_itemiterator", "enumerate",        "itertools.count"};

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
  // references. Its members hold its place.
  void add_loops(const LiveFrame& frame) {
    const Layout& layout = objects_.layout();
    for (std::size_t slot = 0; slot < std::min(kMaxLoops, frame.code->stack_size / kWord); ++slot) {
      const Address iterator = variables_.operand(frame, slot);
      const Address type = objects_.type_of(iterator);
      const std::string name = objects_.name_of_type(type);
      if (std::find(kIterators.begin(), kIterators.end(), name) == kIterators.end()) return;
      const auto size = static_cast<std::size_t>(get(objects_.memory(), type, layout.type.basic_size).value_or(0));
      if (static_cast<std::uint32_t>(get(objects_.memory(), iterator, layout.object.references).value_or(0)) == 1)
        add_bytes(iterator + layout.object_header_size(), size - layout.object_header_size());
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

CallIdentity CallIdentity::of(const Variables& variables, std::span<const LiveFrame> frames) {
  const auto count_variables = [&](const LiveFrame& frame) {
    return std::min(variables.scope(*frame.code).variables.size(), kMaxVariables);
  };
  const LiveFrame& own = frames.back();
  const Bytecode& bytecode = bytecode_of(variables, *own.code);
  const Bytecode::Instruction instruction = bytecode.at(own.unit);
  // A coroutine stands at another instruction while it is suspended than while its callee runs.
  const bool may_repeat = instruction.may_repeat || own.code->is_resumable;
  Hasher lasting(variables);
  Hasher rebound(variables);
  lasting.add(own.address);
  lasting.add(own.code->address);
  for (std::size_t index = 0; index < count_variables(own); ++index) {
    if (!bytecode.is_rebound[index] || !may_repeat)
      (bytecode.is_rebound[index] ? rebound : lasting).add_with_value(variables.slot(own, index));
  }
  for (std::size_t distance = 1; distance <= kMaxCallers && distance < frames.size(); ++distance) {
    const LiveFrame& caller = frames[frames.size() - 1 - distance];
    lasting.add(caller.code->address + (caller.code->is_resumable ? 0 : caller.unit));
    if (distance == 1) lasting.add_loops(caller);
    for (std::size_t index = 0; index < count_variables(caller); ++index) {
      const Address object = variables.slot(caller, index);
      distance == 1 ? lasting.add_with_value(object) : lasting.add(object);
    }
  }
  return {lasting.hash(), instruction.name.empty() ? std::nullopt : std::optional(instruction.start), may_repeat,
          rebound.hash()};
}

}  // namespace pystack::python
