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
  Calls = 'c',    // Pushes a frame for the function that lay on its value stack, as CALL does.
  Resumes = 'g',  // Links in the frame of the generator that lies on its value stack, as FOR_ITER and SEND do.
  Fetches = 'f',  // Pushes a frame for a property or a `__getitem__`.
  Shim = 's',     // Belongs to `_Py_InitCleanup`, the hidden frame between a class's caller and its `__init__`.
  Returns = 'r',  // Pops its own frame.
  Inert = 'i',    // Runs no other code.
  Other = '.',    // May reach Python code through C.
  Unknown = '?',  // Replaces another instruction, which cannot be told from the opcode.
};

// What the argument of an instruction stands for. The values are the letters of `Layout::arguments`.
enum class Argument : char {
  Name = 'n',         // An index in `co_names`, of a variable or an attribute that may be a function.
  FlaggedName = 'N',  // The same, above a flag in the lowest bit.
  Constant = 'k',     // An index in `co_consts`.
  Extension = 'x',    // Higher bits of the next instruction's argument.
  Other = '.',
};

// What an instruction adds to the depth of the value stack, beyond a fixed number. The values are the letters of
// `Layout::instructions.argument_effects`.
enum class ArgumentEffect : char {
  None = '.',
  Pushes = '+',         // As many as its argument says.
  Pops = '-',           // Likewise.
  PopsPairs = '=',      // Twice as many.
  PushesIfOdd = 'o',    // One.
  PopsIfOdd = 'O',      // One.
  PopsForFlags = 'f',   // One for each of the four lowest bits, as MAKE_FUNCTION does.
  PopsFormat = 's',     // One if bit 2 is set, as FORMAT_VALUE does.
  PushesByBytes = 'u',  // The sum of the argument's two bytes, as UNPACK_EX does.
};

// Where an instruction may go on. The values are the letters of `Layout::instructions.flows`. A branch may also go on
// with the next instruction, and a jump never does.
enum class Flow : char {
  Next = '.',
  Ends = 'e',
  BranchesForward = 'f',
  JumpsForward = 'F',
  BranchesBack = 'b',
  JumpsBack = 'B',
  BranchesTo = 'a',  // To an absolute place.
  JumpsTo = 'A',
};

// How a code object maps instructions to lines.
enum class LineFormat : std::uint8_t {
  Steps,      // `co_lnotab`, to 3.9: pairs of an advance in bytes, and the change of line after that advance.
  Ranges,     // `co_linetable` of 3.10: pairs of a length in bytes, and the change of line for that range.
  Positions,  // `co_linetable` from 3.11: entries of several kinds, with columns.
};

// Where one build of CPython keeps what we read. Readers ask a Layout for offsets and traits, never for a version.
// Each group names the CPython structure that it describes, and each member the field. A `Field` converts to false in
// the versions that lack it. tools/layout_probe.c and tools/object_probe.py compute the values.
struct Layout {
  Version version;
  std::string_view opcodes;    // An `Action` for each of the 256 opcodes.
  std::string_view caches;     // For each opcode, '0' plus the number of `_Py_CODEUNIT`s of inline cache after it.
  std::string_view arguments;  // An `Argument` for each opcode.
  Address reference_tags = 0;  // The low bits of a `_PyStackRef` that are no part of the address. From 3.14.

  // What `dis` knows of each of the 256 opcodes. A specialized one has the entries of its plain form.
  struct {
    std::string_view names;             // Each ends with a comma.
    std::string_view effects;           // 'M' plus the fixed part of `stack_effect`, where it does not jump.
    std::string_view jump_effects;      // The same where it jumps.
    std::string_view argument_effects;  // An `ArgumentEffect` for each.
    std::string_view flows;             // A `Flow` for each.
  } instructions;

  LineFormat line_format = LineFormat::Positions;
  std::uint32_t long_size = 8;  // `sizeof(long)`.

  // `_PyRuntimeState`, the type of the global `_PyRuntime`.
  struct {
    Field<Address> interpreters;    // `interpreters.head`. `interpreters.main` follows it.
    Field<Address> finalizing;      // `_finalizing`: the thread state that is in `Py_FinalizeEx`, past `atexit`.
    Field<Address> current_thread;  // `gilstate.tstate_current`. To 3.11, where all interpreters share one GIL.
    std::uint32_t gil = 0;          // `ceval.gil`, that shared GIL.
  } runtime;

  // `PyInterpreterState`.
  struct {
    Field<Address> next;                       // `next`
    Field<Address> threads;                    // `threads.head`; `tstate_head` to 3.10.
    Field<Address> modules;                    // `imports.modules`; `modules` to 3.11. It is `sys.modules`.
    Field<Address> sys;                        // `sysdict`
    Field<Address> gil;                        // `ceval.gil`, a pointer. From 3.12.
    Field<std::int64_t> id;                    // `id`
    Field<std::uint64_t> next_thread_id;       // `threads.next_unique_id`; `tstate_next_unique_id` to 3.10.
    Field<std::uint64_t> code_generation;      // `_code_object_generation`, which counts freed code. From 3.14.
    Field<std::uint32_t> bytecode_generation;  // `tlbc_indices.tlbc_generation`. Free-threaded, from 3.14.
    Field<std::int32_t> finalizing;            // `finalizing`, which `Py_FinalizeEx` sets first of all. From 3.12.
  } interpreter;

  // `struct _gc_runtime_state`, or `GCState`.
  struct {
    std::uint32_t offset = 0;        // Of `PyInterpreterState.gc`, or of `_PyRuntimeState.gc` if `in_runtime`.
    bool in_runtime = false;         // In 3.8.
    std::uint32_t size = 0;          // 0 in free-threaded builds, whose collector keeps no lists of objects.
    Field<std::int32_t> collecting;  // `collecting`
    Field<Address> frame;            // `frame`, from which the collection was started. From 3.15.

    // The rest is only for versions without `frame`.
    Field<Address> callbacks;  // `callbacks`, the list `gc.callbacks`.
    Field<std::uint64_t> young_collections, middle_collections, old_collections;  // `generation_stats[i].collections`

    // What `_PyGC_FINALIZED` tests: a bit of `PyGC_Head._gc_prev`, or of `PyObject.ob_gc_bits` if free-threaded.
    std::int32_t finalized_byte = 0;  // From the address of the object.
    std::uint8_t finalized_bit = 0;
  } collector;

  // `struct _gil_runtime_state`.
  struct {
    std::uint32_t size = 0;
    Field<Address> last_holder;     // `last_holder`
    Field<std::int32_t> enabled;    // `enabled`. Free-threaded builds only.
    Field<std::int32_t> locked;     // `locked`
    Field<std::uint32_t> switches;  // The low 32 bits of `switch_number`, which has no more on Windows.
  } gil;

  // `PyThreadState`.
  struct {
    Field<Address> previous, next;         // `prev`, `next`
    Field<Address> interpreter;            // `interp`
    Field<Address> frame;                  // `current_frame`; `frame` to 3.10.
    Field<Address> cframe;                 // `cframe`. In 3.11 and 3.12, `frame` is a member of this `_PyCFrame`.
    Field<Address> chunk;                  // `datastack_chunk`. From 3.11.
    Field<std::uint64_t> id;               // `id`
    Field<Address> exceptions;             // `exc_info`
    Field<Address> context;                // `context`
    Field<std::uint64_t> context_version;  // `context_ver`
    Field<std::uint64_t> ident;            // `thread_id`. Pass the value through `as_long`.
    Field<std::uint64_t> native_id;        // `native_thread_id`, likewise. From 3.11.
    Field<std::int32_t> state;             // `state`: `_Py_THREAD_ATTACHED` and so on. From 3.13.
  } thread;

  // `_PyErr_StackItem`: the exception that a thread or a generator is handling.
  struct {
    Field<Address> value, previous;  // `exc_value`, `previous_item`
  } exception;

  // `_PyStackChunk`, one block of a thread's data stack.
  struct {
    Field<Address> previous;         // `previous`
    Field<std::uint64_t> size, top;  // `size`, `top`
    std::uint32_t data = 0;          // `data`
  } chunk;

  // `_PyInterpreterFrame` from 3.11, and `PyFrameObject` before.
  struct {
    std::uint32_t header_size = 0;  // Up to `localsplus`, or to `f_blockstack` in a `PyFrameObject`.
    Field<Address> executable;      // `f_executable`; `f_code` to 3.12.
    Field<Address> previous;        // `previous`; `f_back` to 3.10.
    std::uint32_t variables = 0;    // `localsplus`; `f_localsplus` to 3.10. The value stack follows the variables.

    // Of a `_PyInterpreterFrame`, which lies in a data stack or in a generator.
    Field<Address> function;             // `f_funcobj`; `f_func` in 3.11.
    Field<Address> instruction;          // `instr_ptr`; `prev_instr` to 3.12.
    Field<Address> stack_pointer;        // `stackpointer`. From 3.14, where a popped frame loses its `f_executable`.
    Field<std::int32_t> stack_top;       // `stacktop`, which is negative while the frame runs. To 3.13.
    Field<std::int32_t> bytecode_index;  // `tlbc_index`. Free-threaded, from 3.14.
    Field<std::uint8_t> owner;           // `owner`
    Field<std::uint8_t> is_entry;        // `is_entry`. Only in 3.11, where a call from C pushes no entry frame.
    bool rests_on_caches = false;        // During a call, `prev_instr` points into the call's inline cache.

    // Of a `PyFrameObject`, which is an object on the heap.
    Field<Address> value_stack;            // `f_valuestack`
    Field<Address> generator;              // `f_gen`
    Field<std::int32_t> last_instruction;  // `f_lasti`
    std::int32_t steps_per_unit = 0;       // By how much `f_lasti` rises for each `_Py_CODEUNIT`.
    Field<std::int8_t> state;              // `f_state`; `f_executing` to 3.9.
    std::int8_t executing = 0;             // The value of `state` while the frame runs.
    Field<Address> stack_end;              // `f_stacktop` of a suspended frame. To 3.9.
    Field<std::int32_t> stack_depth;       // `f_stackdepth` of a suspended frame. In 3.10.

    // `f_globals`, which follows `f_funcobj`, or in a `PyFrameObject` `f_code` and `f_builtins`.
    [[nodiscard]] Field<Address> globals() const { return {function ? function.offset + 8 : executable.offset + 16}; }
  } frame;

  // The block stack of a `PyFrameObject`: the `try` and `with` statements that the frame is in. To 3.10.
  struct {
    Field<std::int32_t> count;        // `f_iblock`
    std::uint32_t first = 0;          // `f_blockstack`
    std::uint32_t size = 0;           // `sizeof(PyTryBlock)`
    Field<std::int32_t> type, level;  // `b_type` and `b_level` of a `PyTryBlock`.
    std::int32_t protects = 0;        // SETUP_FINALLY: the `b_type` of a block whose body is running.
  } blocks;

  // How a `with` statement is compiled.
  struct {
    std::uint32_t slots = 0;        // On the value stack: 1 for a bound `__exit__`, 2 for `__exit__` and its `self`.
    std::uint32_t entry_units = 0;  // From the instruction that calls `__enter__` to the body. From 3.11.
  } with;

  // `PyFrameObject` from 3.11. Before that, the object is the frame itself.
  struct {
    Field<Address> frame;  // `f_frame`
  } frame_object;

  // `PyCodeObject`.
  struct {
    Field<Address> name;                    // `co_qualname`; `co_name` to 3.10.
    Field<Address> short_name;              // `co_name`
    Field<Address> filename;                // `co_filename`
    Field<Address> line_table;              // `co_linetable`; `co_lnotab` to 3.9.
    Field<Address> bytecode_copies;         // `co_tlbc`. Free-threaded, from 3.14.
    Field<std::int32_t> first_line;         // `co_firstlineno`
    Field<std::int32_t> argument_count;     // `co_argcount`
    Field<std::int32_t> first_traceable;    // `_co_firsttraceable`. From 3.11.
    Field<std::int32_t> frame_words;        // `co_framesize`. From 3.12.
    Field<std::int32_t> variable_words;     // `co_nlocalsplus`. In 3.11, which has no `co_framesize`.
    Field<std::int32_t> stack_words;        // `co_stacksize`
    Field<std::uint32_t> version;           // `co_version`. From 3.12.
    Field<Address> bytecode_object;         // `co_code`, a bytes object. To 3.10.
    Field<Address> names, constants;        // `co_names`, `co_consts`
    Field<std::int64_t> units;              // `ob_size`: the number of `_Py_CODEUNIT`s at `bytecode`. From 3.11.
    std::uint32_t bytecode = 0;             // `co_code_adaptive`
    Field<std::uint32_t> flags;             // `co_flags`
    Field<Address> handlers;                // `co_exceptiontable`. From 3.11.
    Field<Address> variable_names;          // `co_localsplusnames`; `co_varnames` to 3.10.
    Field<Address> variable_kinds;          // `co_localspluskinds`. From 3.11.
    std::uint8_t cell_kinds = 0;            // `CO_FAST_CELL | CO_FAST_FREE`
    Field<Address> cell_names, free_names;  // `co_cellvars`, `co_freevars`. To 3.10.
  } code;

  // `PyGenObject`. Coroutines and asynchronous generators have the same layout.
  struct {
    std::uint32_t frame = 0;      // `gi_iframe`. From 3.11.
    Field<Address> frame_object;  // `gi_frame`. To 3.10, in place of `frame` and `state`.
    Field<std::int8_t> state;     // `gi_frame_state`

    // FRAME_CREATED and FRAME_EXECUTING. The states between the two are suspended, and the higher ones finished.
    std::int8_t created = 0, executing = 0;
    std::optional<std::int8_t> delegating;  // FRAME_SUSPENDED_YIELD_FROM. Before 3.13, the instruction shows an await.
    std::uint32_t delegate_depth = 0;       // How far below the top of the value stack the awaited object lies.
  } generator;

  // `PyFunctionObject`.
  struct {
    Field<Address> code, closure;  // `func_code`, `func_closure`
  } function;

  // `PyMethodObject`.
  struct {
    Field<Address> function, self;  // `im_func`, `im_self`
    Field<Address> builtin_self;    // `PyCFunctionObject.m_self`
  } method;

  // `FutureObj` of the module `_asyncio`. The first three count from the end of the object's header.
  struct {
    std::uint32_t loop = 0;              // `fut_loop`
    std::uint32_t first_callback = 0;    // `fut_callback0`
    std::uint32_t callbacks = 0;         // `fut_callbacks`
    std::uint32_t state_before_end = 0;  // `fut_state`, counted back from the end of the structure.
  } future;

  // `TaskObj` of the module `_asyncio`. Offsets count from the end of a `FutureObj`.
  struct {
    std::uint32_t awaited = 0, coroutine = 0, name = 0;  // `task_fut_waiter`, `task_coro`, `task_name`
    std::uint32_t context = 0;                           // `task_context`
    bool has_debug_offsets = false;                      // The module has a `Py_AsyncioModuleDebugOffsets`.
  } task;

  // `rlockobject` of the module `_thread`.
  struct {
    std::uint32_t owner = 0;  // `rlock_owner`, or `lock.thread`, from the end of the object's header.
    bool may_park = false;    // Some locks are a `PyMutex`, whose waiters sleep in `_PyParkingLot_Park`. From 3.13.
  } lock;

  // `PyObject`.
  struct {
    Field<Address> type;              // `ob_type`
    Field<std::uint64_t> references;  // `ob_refcnt`. Not in free-threaded builds.

    // How far before the object the pointer to its managed dict lies (`MANAGED_DICT_OFFSET`). In 3.12 that word is a
    // `PyDictOrValues`: if it is odd, it is the address of a `PyDictValues` less one.
    std::uint32_t managed_dict_before = 0;
    std::uint32_t managed_values_before = 0;  // The same for `_PyObject_ValuesPointer`. In 3.11.
  } object;

  // `PyTypeObject`.
  struct {
    Field<Address> name, base, members;           // `tp_name`, `tp_base`, `tp_members`
    Field<Address> shared_keys;                   // `PyHeapTypeObject.ht_cached_keys`
    Field<std::uint32_t> flags;                   // `tp_flags`
    Field<std::int64_t> basic_size, dict_offset;  // `tp_basicsize`, `tp_dictoffset`
    std::uint64_t managed_dict_flag = 0;          // `Py_TPFLAGS_MANAGED_DICT`
    std::uint64_t inline_values_flag = 0;         // `Py_TPFLAGS_INLINE_VALUES`
  } type;

  // `PyASCIIObject`, with which every `PyUnicodeObject` begins.
  struct {
    Field<std::int64_t> length;      // `length`
    Field<std::uint32_t> state;      // `state`
    std::uint32_t kind_shift = 0;    // In `state`: three bits of `kind`, then `compact`, then `ascii`.
    std::uint32_t ascii_data = 0;    // `sizeof(PyASCIIObject)`
    std::uint32_t compact_data = 0;  // `sizeof(PyCompactUnicodeObject)`
  } string;

  // `PyBytesObject`.
  struct {
    Field<std::int64_t> size;   // `ob_size`
    std::uint32_t data = 0;     // `ob_sval`
    Field<Address> array_data;  // `PyByteArrayObject.ob_start`
  } bytes;

  // `PyTupleObject` and `PyListObject`.
  struct {
    Field<std::int64_t> size;       // `ob_size`
    std::uint32_t tuple_items = 0;  // `ob_item` of a tuple, which is an array.
    Field<Address> list_items;      // `ob_item` of a list, which is a pointer.
  } sequence;

  // `PySetObject`.
  struct {
    Field<std::uint64_t> used, mask;  // `used`, `mask`
    Field<Address> table;             // `table`
  } set;

  // `PyLongObject`.
  struct {
    Field<std::uint64_t> tag;         // `long_value.lv_tag`. From 3.12.
    Field<std::int64_t> signed_size;  // `ob_size`. To 3.11.
    std::uint32_t digits = 0;         // `ob_digit`
  } integer;

  // `PyDictObject`.
  struct {
    Field<Address> keys, values;  // `ma_keys`, `ma_values`
    Field<std::uint64_t> used;    // `ma_used`
  } dict;

  // `PyDictKeysObject`.
  struct {
    Field<std::uint8_t> log2_index_bytes, kind;  // `dk_log2_index_bytes`, `dk_kind`. From 3.11.
    Field<std::uint64_t> size;                   // `dk_size`. To 3.10.
    Field<std::int64_t> entry_count;             // `dk_nentries`
    std::uint32_t indices = 0;                   // `dk_indices`
  } keys;

  // `PyDictValues`.
  struct {
    Field<std::uint8_t> valid;  // `valid`. From 3.13.
    std::uint32_t items = 0;    // `values`
  } values;

  // `PyModuleObject`.
  struct {
    Field<Address> dict, state;  // `md_dict`, `md_state`
  } module;

  [[nodiscard]] std::uint32_t object_header_size() const { return object.type.end(); }
  [[nodiscard]] bool has_data_stack() const { return static_cast<bool>(thread.chunk); }
  [[nodiscard]] Action action_of(std::uint8_t opcode) const { return static_cast<Action>(opcodes[opcode]); }
  [[nodiscard]] std::size_t units_of(std::uint8_t opcode) const {
    return static_cast<std::size_t>(1 + caches[opcode] - '0');
  }
  [[nodiscard]] Address untagged(Address reference) const { return reference & ~reference_tags; }

  // The value of an `unsigned long` that was read as 8 bytes. On Windows it has only 4.
  [[nodiscard]] std::uint64_t as_long(std::uint64_t word) const {
    return long_size == sizeof word ? word : static_cast<std::uint32_t>(word);
  }
};

}  // namespace pystack::python
