#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/address.h"

namespace pystack::python {

struct Version {
  std::uint32_t hex = 0;  // As PY_VERSION_HEX.
  bool free_threaded = false;

  [[nodiscard]] unsigned major_number() const { return hex >> 24; }
  [[nodiscard]] unsigned minor_number() const { return hex >> 16 & 0xFF; }
  [[nodiscard]] bool is_final() const { return (hex >> 4 & 0xF) == 0xF; }

  // Such as "3.14.8" or "3.15.0rc2".
  [[nodiscard]] std::string text() const;
};

// What an instruction can do to the stack of frames. The values are the letters of `Layout::opcodes`.
enum class Action : char {
  Calls = 'c',    // Pushes a frame for the function that lay on its value stack.
  Resumes = 'g',  // Links in the generator that lies on its value stack.
  Fetches = 'f',  // Pushes a frame for a property or a `__getitem__`.
  Shim = 's',     // Opens the hidden frame that stands between a class's caller and its `__init__`.
  Returns = 'r',  // Pops its own frame.
  Inert = 'i',    // Runs no other code.
  Other = '.',    // May reach Python code through C.
  Unknown = '?',  // Stands in for another instruction.
};

enum class LineFormat : std::uint8_t {
  Steps,      // Pairs of an advance in bytes, and the change of line after it.
  Ranges,     // Pairs of a length in bytes, and the change of line for that range.
  Positions,  // Entries of several kinds, with columns.
};

// Where one build of CPython keeps what we read. Readers ask it for offsets and traits, never for a version.
// tools/layout_probe.c and tools/object_probe.py say where each value comes from.
struct Layout {
  Version version;
  std::string_view opcodes;    // An `Action` for each of the 256 opcodes.
  std::string_view caches;     // For each opcode, '0' plus the units of inline cache that follow it.
  Address reference_tags = 0;  // The low bits of a frame's references that are no part of the address.

  LineFormat line_format = LineFormat::Positions;
  std::uint32_t long_size = 8;  // Of C's `long`.

  struct {
    Field<Address> interpreters;
    Field<Address> current_thread;  // With this, all interpreters share one GIL, which lies in the runtime at `gil`.
    std::uint32_t gil = 0;
  } runtime;

  struct {
    Field<Address> next, threads, modules, sys, gil, collecting_frame;
    Field<std::int64_t> id;
    Field<std::uint64_t> next_thread_id, code_generation;
    Field<std::uint32_t> bytecode_generation;
    Field<std::int32_t> collecting;
  } interpreter;

  // The state of the garbage collector, if that keeps its objects in lists.
  struct {
    std::uint32_t offset = 0, size = 0;
    bool in_runtime = false;  // Otherwise in each interpreter.
  } collector;

  struct {
    std::uint32_t size = 0;
    Field<Address> last_holder;
    Field<std::int32_t> enabled, locked;
    Field<std::uint32_t> switches;  // Its low half, where it has another.
  } gil;

  struct {
    Field<Address> previous, next, interpreter, frame, chunk;
    Field<Address> cframe;  // With this, `frame` is a member of the structure that it points to.
    Field<std::uint64_t> id, context_version;
    Field<std::uint64_t> ident, native_id;  // For `as_long`.
    Field<std::int32_t> state;
  } thread;

  struct {
    Field<Address> previous;
    Field<std::uint64_t> size, top;
    std::uint32_t data = 0;
  } chunk;

  struct {
    std::uint32_t header_size = 0;  // It holds all the members below. In a data stack, the variables follow it.
    Field<Address> executable, previous;
    std::uint32_t variables = 0;  // The value stack follows them.

    // Of frames in a data stack or a generator.
    Field<Address> function, instruction;
    Field<Address> stack_pointer;   // A frame has either this, and loses its executable when it is popped,
    Field<std::int32_t> stack_top;  // or this, which is negative while the frame runs.
    Field<std::int32_t> bytecode_index;
    Field<std::uint8_t> owner;
    Field<std::uint8_t> is_entry;  // With this, an entry from C has no frame of its own.
    bool rests_on_caches = false;  // During a call, `instruction` points into the call's inline cache.

    // Of frames that are objects on the heap.
    Field<Address> value_stack, generator;
    Field<std::int32_t> last_instruction;
    Field<std::int8_t> state;
    std::int8_t executing = 0;        // A value of `state`.
    std::int32_t steps_per_unit = 0;  // Of `last_instruction`.
    Field<Address> stack_end;         // Of a suspended one: this, or the next. Both lie past the header.
    Field<std::int32_t> stack_depth;
  } frame;

  // The `try` and `with` statements that a frame on the heap is in.
  struct {
    Field<std::int32_t> count;
    std::uint32_t first = 0, size = 0;
    Field<std::int32_t> type, level;  // Of one block.
    std::int32_t protects = 0;        // The type of a block whose body runs.
  } blocks;

  struct {
    std::uint32_t slots = 0;  // That it keeps on the value stack: a bound `__exit__`, perhaps followed by its `self`.
    std::uint32_t entry_units =
        0;  // From the instruction that calls `__enter__` to the body, if `code.handlers` tells.
  } with;

  struct {
    Field<Address> frame;  // Without this, the object is the frame.
  } frame_object;

  struct {
    Field<Address> name, filename, line_table, bytecode_copies;
    Field<std::int32_t> first_line, first_traceable;
    Field<std::int32_t> frame_words, variable_words, stack_words;  // The first, or else the second.
    Field<std::uint32_t> version;
    Field<Address> bytecode_object;  // Without this, the code object itself has `units` of bytecode at `bytecode`.
    Field<std::int64_t> units;
    std::uint32_t bytecode = 0;
    Field<std::uint32_t> flags;
    Field<Address> handlers, variable_names;
    Field<Address> variable_kinds;  // This, or the next two.
    Field<Address> cell_names, free_names;
    std::uint8_t cell_kinds = 0;
  } code;

  struct {
    std::uint32_t frame = 0;
    Field<Address> frame_object;  // In place of `frame` and `state`.
    Field<std::int8_t> state;
    std::int8_t created = 0, executing = 0;  // The states between these are suspended, and those above are finished.
    std::optional<std::int8_t> delegating;   // The first state of an await. Without it, the instruction tells.
    std::uint32_t delegate_depth = 0;        // Of the awaited object, from the top of the value stack.
  } generator;

  struct {
    Field<Address> code, closure;
  } function;

  struct {
    Field<Address> function, self, builtin_self;
  } method;

  // From the end of the object's header.
  struct {
    std::uint32_t loop = 0, first_callback = 0, callbacks = 0;
    std::uint32_t state_before_end = 0;
  } future;

  // From the end of a future.
  struct {
    std::uint32_t awaited = 0, coroutine = 0, name = 0;
    bool has_debug_offsets = false;
  } task;

  // From the end of the object's header.
  struct {
    std::uint32_t owner = 0;
    bool may_park = false;  // Some locks are a `PyMutex`.
  } lock;

  struct {
    Field<Address> type;
    Field<std::uint64_t> references;
    std::uint32_t managed_dict_before =
        0;  // How far before the object. An odd word there is a values pointer less one.
    std::uint32_t managed_values_before = 0;
  } object;

  struct {
    Field<Address> name, shared_keys, base, members;
    Field<std::uint32_t> flags;
    Field<std::int64_t> basic_size, dict_offset;
    std::uint64_t managed_dict_flag = 0;
    std::uint64_t inline_values_flag = 0;
  } type;

  struct {
    Field<std::int64_t> length;
    Field<std::uint32_t> state;
    std::uint32_t kind_shift = 0;  // In `state`: three bits of kind, then `compact`, then `ascii`.
    std::uint32_t ascii_data = 0;
    std::uint32_t compact_data = 0;
  } string;

  struct {
    Field<std::int64_t> size;
    std::uint32_t data = 0;
    Field<Address> array_data;  // Of a bytearray.
  } bytes;

  struct {
    Field<std::int64_t> size;
    std::uint32_t tuple_items = 0;
    Field<Address> list_items;
  } sequence;

  struct {
    Field<std::uint64_t> used, mask;
    Field<Address> table;
  } set;

  struct {
    Field<std::uint64_t> tag;  // This, or the next.
    Field<std::int64_t> signed_size;
    std::uint32_t digits = 0;
  } integer;

  struct {
    Field<Address> keys, values;
    Field<std::uint64_t> used;
  } dict;

  struct {
    Field<std::uint8_t> log2_index_bytes, kind;
    Field<std::uint64_t> size;  // In place of those two.
    Field<std::int64_t> entry_count;
    std::uint32_t indices = 0;
  } keys;

  struct {
    Field<std::uint8_t> valid;
    std::uint32_t items = 0;
  } values;

  struct {
    Field<Address> dict, state;
  } module;

  [[nodiscard]] std::uint32_t object_header_size() const { return object.type.end(); }
  [[nodiscard]] bool has_data_stack() const { return static_cast<bool>(thread.chunk); }
  [[nodiscard]] Action action_of(std::uint8_t opcode) const { return static_cast<Action>(opcodes[opcode]); }
  [[nodiscard]] std::size_t units_of(std::uint8_t opcode) const {
    return static_cast<std::size_t>(1 + caches[opcode] - '0');
  }
  [[nodiscard]] Address untagged(Address reference) const { return reference & ~reference_tags; }

  // The `unsigned long` with which that word begins.
  [[nodiscard]] std::uint64_t as_long(std::uint64_t word) const {
    return long_size == sizeof word ? word : static_cast<std::uint32_t>(word);
  }
};

}  // namespace pystack::python
