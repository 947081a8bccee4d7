#include "python/inspect/variables.h"

#include <algorithm>
#include <utility>

#include "base/byte_cursor.h"
#include "base/source_path.h"

namespace pystack::python {
namespace {

constexpr std::size_t kMaxVariables = 1 << 16;
constexpr std::size_t kMaxOperands = 256;
constexpr int kMaxNesting = 256;  // The compiler allows a few dozen blocks.

// A varint of `co_exceptiontable`: groups of six bits, the highest first.
std::uint32_t take_number(ByteCursor& bytes) {
  std::uint32_t number = 0;
  for (std::uint8_t next = 0x40; next & 0x40;) {
    next = bytes.next();
    number = number << 6 | (next & 0x3FU);
  }
  return number;
}

const Scope::Handler* handler_at(const Scope& scope, std::uint32_t unit) {
  const auto after = std::upper_bound(scope.handlers.begin(), scope.handlers.end(), unit,
                                      [](std::uint32_t at, const Scope::Handler& next) { return at < next.begin; });
  return after != scope.handlers.begin() && unit < after[-1].end ? &after[-1] : nullptr;
}

// How many variables fit in `localsplus` before a value stack that begins at this offset in the frame. A damaged code
// object may name more.
std::size_t slots_before(const Layout& layout, Address offset) {
  return offset < layout.frame.variables ? 0
                                         : std::min<Address>((offset - layout.frame.variables) / kWord, kMaxVariables);
}

// From `co_localsplusnames` and `co_localspluskinds` or, before 3.11, from `co_varnames`, `co_cellvars` and
// `co_freevars`.
Scope read_scope(const Objects& objects, Address code, std::size_t at_most) {
  const auto& layout = objects.layout().code;
  const auto bytes = [&](Field<Address> field) {
    return objects.bytes(objects.member(code, field)).value_or(std::vector<std::byte>());
  };
  Scope scope;
  scope.handlers = decode_handlers(bytes(layout.handlers));
  const std::vector<std::byte> kinds = bytes(layout.variable_kinds);
  const std::int32_t arguments = get(objects.memory(), code, layout.argument_count).value_or(0);
  for (const Field<Address> field : {layout.variable_names, layout.cell_names, layout.free_names}) {
    const auto names = objects.sequence(objects.member(code, field), at_most - scope.variables.size());
    for (const Address name : names.value_or(std::vector<Address>())) {
      const std::size_t index = scope.variables.size();
      const bool by_kind = index < kinds.size() && (std::to_integer<int>(kinds[index]) & layout.cell_kinds) != 0;
      scope.variables.push_back({objects.string(name).value_or("?"),
                                 by_kind || field.offset != layout.variable_names.offset,
                                 std::cmp_less(index, arguments)});
    }
  }
  return scope;
}

}  // namespace

void add_live_frames(std::span<const ChainedFrame> chain, std::vector<LiveFrame>& frames, Mirror* copy) {
  for (const ChainedFrame& frame : chain) {
    if (frame.shown) frames.push_back({frame.address, frame.code, frame.unit, frame.words.instruction, copy});
  }
}

std::vector<LiveFrame> live_frames(std::span<const ChainedFrame> chain) {
  std::vector<LiveFrame> frames;
  add_live_frames(chain, frames, nullptr);
  return frames;
}

std::size_t count_inherited(std::span<const ChainedFrame> chain) {
  const auto start = std::find_if(chain.rbegin(), chain.rend(), [](const ChainedFrame& frame) {
    return frame.shown && frame.code->function.name.ends_with("_bootstrap") &&
           (is_file(frame.code->function.file, "multiprocessing/process.py") ||
            is_file(frame.code->function.file, "billiard/process.py"));
  });
  return static_cast<std::size_t>(chain.rend() - start);
}

std::vector<Scope::Handler> decode_handlers(std::span<const std::byte> table) {
  std::vector<Scope::Handler> handlers;
  for (ByteCursor bytes(table); !bytes.at_end();) {
    Scope::Handler next;
    next.begin = take_number(bytes);
    next.end = next.begin + take_number(bytes);
    next.target = take_number(bytes);
    const std::uint32_t last = take_number(bytes);
    next.depth = last >> 1;
    next.saves_lasti = (last & 1) != 0;
    if (bytes.overran() || next.end < next.begin || (!handlers.empty() && next.begin < handlers.back().end)) break;
    handlers.push_back(next);
  }
  return handlers;
}

const Scope& Variables::scope(CachedCode& code) const {
  if (code.scope) return *code.scope;
  const std::size_t at_most =
      layout_.has_data_stack() ? slots_before(layout_, code.frame_size - code.stack_size) : kMaxVariables;
  code.scope = std::make_shared<Scope>(read_scope(objects_, code.address, at_most));
  return *code.scope;
}

// From 3.14 on, a slot is a `_PyStackRef`, which has tags in its low bits and may be an integer in place of a pointer.
Address Variables::object_of(Address reference) const {
  const bool is_immediate = layout_.reference_tags != 0 && (~reference & layout_.reference_tags) == 0;
  return is_immediate ? 0 : layout_.untagged(reference);
}

Address Variables::word_of(const LiveFrame& frame, Address offset) const {
  return frame.copy != nullptr ? get_word(*frame.copy, frame.address + offset).value_or(0)
                               : objects_.word(frame.address + offset);
}

Address Variables::slot(const LiveFrame& frame, std::size_t index) const {
  return object_of(word_of(frame, layout_.frame.variables + index * kWord));
}

Address Variables::value_of(const LiveFrame& frame, std::size_t index) const {
  const Address value = slot(frame, index);
  const bool in_cell = scope(*frame.code).variables[index].is_cell && objects_.has_type(value, "cell");
  return in_cell ? objects_.first_member(value) : value;
}

std::vector<Objects::Attribute> Variables::all(const LiveFrame& frame) const {
  const std::vector<Scope::Variable>& variables = scope(*frame.code).variables;
  const std::size_t count = std::min(variables.size(), slots_before(layout_, first_operand(frame) - frame.address));
  std::vector<Objects::Attribute> found;
  found.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    if (const Address value = value_of(frame, index)) found.push_back({variables[index].name, value});
  }
  return found;
}

Address Variables::find(const LiveFrame& frame, std::string_view path) const {
  const std::string_view name = path.substr(0, path.find('.'));
  const std::vector<Scope::Variable>& variables = scope(*frame.code).variables;
  // Before 3.11, an argument that is also a cell variable has two slots, of which the first is empty.
  for (std::size_t index = 0; index < variables.size(); ++index) {
    const Address value = variables[index].name == name ? value_of(frame, index) : 0;
    if (value != 0) return objects_.follow(value, path.substr(std::min(path.size(), name.size() + 1)));
  }
  return 0;
}

std::optional<std::size_t> Variables::place_in_closure(CachedCode& code, std::size_t cells,
                                                       std::string_view name) const {
  const std::vector<Scope::Variable>& variables = scope(code).variables;
  for (std::size_t index = 0; cells <= variables.size() && index < cells; ++index) {
    if (variables[variables.size() - cells + index].name == name) return index;
  }
  return std::nullopt;
}

Address Variables::first_operand(const LiveFrame& frame) const {
  return layout_.frame.value_stack ? objects_.member(frame.address, layout_.frame.value_stack)
                                   : frame.address + frame.code->frame_size - frame.code->stack_size;
}

Address Variables::self_of(Address method) const {
  if (objects_.has_type(method, "method")) return objects_.member(method, layout_.method.self);
  const bool is_builtin = objects_.is_instance(method, "builtin_function_or_method");
  return is_builtin ? objects_.member(method, layout_.method.builtin_self) : 0;
}

std::vector<Address> Variables::possible_operands(const LiveFrame& frame) const {
  std::vector<Address> found;
  const Address first = first_operand(frame);
  for (std::size_t index = 0; index < std::min(frame.code->stack_size / kWord, kMaxOperands); ++index) {
    const Address object = reference_at(first + index * kWord);
    const Address self = self_of(object);
    if (object != 0) found.push_back(self != 0 ? self : object);
  }
  return found;
}

// The manager of a `with` whose body begins with this many objects on the value stack.
Address Variables::manager_under(const LiveFrame& frame, std::uint32_t depth) const {
  if (depth < layout_.with.slots || depth > frame.code->stack_size / kWord) return 0;
  const Address exit = first_operand(frame) + (depth - layout_.with.slots) * kWord;
  const Address self = layout_.with.slots > 1 ? reference_at(exit + kWord) : 0;
  return self != 0 ? self : self_of(reference_at(exit));
}

void Variables::add_managers(const LiveFrame& frame, std::vector<Address>& managers) const {
  std::uint32_t last_depth = 0;
  const auto add = [&](std::uint32_t depth) {
    if (std::exchange(last_depth, depth) == depth) return;
    if (const Address manager = manager_under(frame, depth)) managers.push_back(manager);
  };
  // Before 3.11, each `with` has a `PyTryBlock` in `f_blockstack`.
  const auto& blocks = layout_.blocks;
  const std::int32_t count = std::min(get(objects_.memory(), frame.address, blocks.count).value_or(0), kMaxNesting);
  for (Address block = frame.address + blocks.first,
               end = block + static_cast<Address>(std::max(count, 0)) * blocks.size;
       block < end; block += blocks.size) {
    if (get(objects_.memory(), block, blocks.type) != blocks.protects) continue;
    add(static_cast<std::uint32_t>(get(objects_.memory(), block, blocks.level).value_or(0)));
  }
  if (blocks.count) return;

  // From 3.11 on, the enclosing `with` statements are found in `co_exceptiontable`: the code of each handler is itself
  // covered by the next handler out. Between the two comes a handler that cleans up after the first. That one is
  // skipped, because its depth counts slots that are not in use yet.
  const Scope& names = scope(*frame.code);
  const Scope::Handler* handler = handler_at(names, frame.unit);
  std::uint32_t in_use = handler == nullptr ? 0 : handler->depth;
  for (int nesting = 0; handler != nullptr && nesting < kMaxNesting; ++nesting) {
    if (handler->saves_lasti && handler->depth <= in_use) add(handler->depth);
    in_use = std::min(in_use, handler->depth);
    handler = handler_at(names, handler->target);
  }
}

Address Variables::manager_being_entered(const LiveFrame& frame) const {
  const Scope& names = scope(*frame.code);
  const std::uint32_t body = frame.unit + layout_.with.entry_units;
  const Scope::Handler* inner = handler_at(names, body);
  const Scope::Handler* outer = handler_at(names, frame.unit);
  if (inner == nullptr || inner->begin != body || !inner->saves_lasti || inner->depth == 0) return 0;
  if ((outer != nullptr && outer->depth >= inner->depth) || inner->depth > frame.code->stack_size / kWord) return 0;
  // Until `__enter__` returns, the slot may still have the manager in place of its `__exit__`.
  const Address manager = manager_under(frame, inner->depth);
  return manager != 0 ? manager : reference_at(first_operand(frame) + (inner->depth - 1) * kWord);
}

bool Variables::has_same_code(const LiveFrame& frame) const {
  return layout_.untagged(word_of(frame, layout_.frame.executable.offset)) == frame.code->address;
}

bool Variables::is_unmoved(const LiveFrame& frame) const {
  const auto& layout = layout_.frame;
  const Address word = word_of(frame, layout.instruction ? layout.instruction.offset : layout.last_instruction.offset);
  return has_same_code(frame) &&
         (layout.instruction ? word : static_cast<Address>(static_cast<std::int32_t>(word))) == frame.instruction;
}

}  // namespace pystack::python
