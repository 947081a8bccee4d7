// Compiled against one CPython's headers by generate_schemas.py. Prints a line for each member of `Layout`: its
// name, and the C++ expression for its value. Patch releases move members, so from 3.13 an offset comes from the
// target's own `_Py_DebugOffsets` wherever that table lists the member or a member near it.
//
//   VALUE, TRAIT  a number, or a C++ expression, that holds for the whole minor version
//   FIXED         the offset of a member, taken from the headers
//   LISTED        the offset of a member that `entry` of `_Py_DebugOffsets` gives; before 3.13, as FIXED
//   BESIDE        the offset that `entry` gives for `neighbour`, plus the member's distance from `neighbour`
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <stddef.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))

#include "frameobject.h"
#include "opcode.h"
#include "pycore_object.h"
#include "pycore_pystate.h"
#if SINCE(9)
#include "pycore_interp.h"
#include "pycore_runtime.h"
#endif
#if SINCE(11)
#include "pycore_dict.h"
#include "pycore_frame.h"
#include "pycore_moduleobject.h"
#endif
#if SINCE(14)
#include "pycore_interpframe.h"
#endif

#define VALUE(name, value) printf("%s %ld\n", #name, (long)(value))
#define TRAIT(name, value) printf("%s %s\n", #name, #value)
#define FIXED(name, type, member) VALUE(name, offsetof(type, member))
#if SINCE(13)
#define FROM_TABLE(name, entry, value, base)                                                      \
  printf((long)(value) != (long)(base) ? "%s table.at(%zu, %ld)\n" : "%s table.at(%zu)\n", #name, \
         offsetof(_Py_DebugOffsets, entry), (long)(value) - (long)(base))
#else
#define FROM_TABLE(name, entry, value, base) VALUE(name, value)
#endif
#define BESIDE(name, type, member, entry, neighbour) \
  FROM_TABLE(name, entry, offsetof(type, member), offsetof(type, neighbour))
#define LISTED(name, type, member, entry) BESIDE(name, type, member, entry, member)

static void interpreter(void) {
  typedef PyInterpreterState T;
  LISTED(runtime.interpreters, _PyRuntimeState, interpreters.head, runtime_state.interpreters_head);
  LISTED(interpreter.id, T, id, interpreter_state.id);
  LISTED(interpreter.next, T, next, interpreter_state.next);
  LISTED(interpreter.sys, T, sysdict, interpreter_state.sysdict);
#if SINCE(11)
  LISTED(interpreter.threads, T, threads.head, interpreter_state.threads_head);
  BESIDE(interpreter.next_thread_id, T, threads.next_unique_id, interpreter_state.threads_head, threads.head);
#else
  FIXED(interpreter.threads, T, tstate_head);
  FIXED(interpreter.next_thread_id, T, tstate_next_unique_id);
#endif
#if SINCE(12)
  LISTED(interpreter.modules, T, imports.modules, interpreter_state.imports_modules);
  LISTED(interpreter.gil, T, ceval.gil, interpreter_state.ceval_gil);
#else
  FIXED(interpreter.modules, T, modules);
  FIXED(runtime.gil, _PyRuntimeState, ceval.gil);
  FIXED(runtime.current_thread, _PyRuntimeState, gilstate.tstate_current);
#endif
#if SINCE(14)
  LISTED(interpreter.code_generation, T, _code_object_generation, interpreter_state.code_object_generation);
#ifdef Py_GIL_DISABLED
  LISTED(interpreter.bytecode_generation, T, tlbc_indices.tlbc_generation, interpreter_state.tlbc_generation);
#endif
#endif
#if SINCE(9)
  LISTED(runtime.finalizing, _PyRuntimeState, _finalizing, runtime_state.finalizing);
#else
  FIXED(runtime.finalizing, _PyRuntimeState, finalizing);
#endif
#if SINCE(12)
  // Older versions have the member too, but set it only for subinterpreters.
  BESIDE(interpreter.finalizing, T, finalizing, interpreter_state.threads_head, threads.head);
#endif
}

static void collector(void) {
  typedef struct _gc_runtime_state T;
#if SINCE(9)
  LISTED(collector.offset, PyInterpreterState, gc, interpreter_state.gc);
#else
  FIXED(collector.offset, _PyRuntimeState, gc);
  TRAIT(collector.in_runtime, true);
#endif
#ifndef Py_GIL_DISABLED
  FROM_TABLE(collector.size, gc.size, sizeof(T), sizeof(T));
#endif
  LISTED(collector.collecting, T, collecting, gc.collecting);
#if SINCE(15)
  LISTED(collector.frame, T, frame, gc.frame);
#else
  BESIDE(collector.callbacks, T, callbacks, gc.collecting, collecting);
  BESIDE(collector.young_collections, T, generation_stats[0].collections, gc.collecting, collecting);
  BESIDE(collector.middle_collections, T, generation_stats[1].collections, gc.collecting, collecting);
  BESIDE(collector.old_collections, T, generation_stats[2].collections, gc.collecting, collecting);
#ifdef Py_GIL_DISABLED
  FIXED(collector.finalized_byte, PyObject, ob_gc_bits);
  VALUE(collector.finalized_bit, _PyGC_BITS_FINALIZED);
#else
  VALUE(collector.finalized_byte, offsetof(PyGC_Head, _gc_prev) - sizeof(PyGC_Head));
  VALUE(collector.finalized_bit, _PyGC_PREV_MASK_FINALIZED);
#endif
#endif
}

static void gil(void) {
  typedef struct _gil_runtime_state T;
#ifdef Py_GIL_DISABLED
  FIXED(gil.enabled, T, enabled);
#endif
  VALUE(gil.size, sizeof(T));
  FIXED(gil.last_holder, T, last_holder);
  FIXED(gil.locked, T, locked);
  FIXED(gil.switches, T, switch_number);
}

static void thread(void) {
  typedef PyThreadState T;
  LISTED(thread.previous, T, prev, thread_state.prev);
  LISTED(thread.next, T, next, thread_state.next);
  LISTED(thread.interpreter, T, interp, thread_state.interp);
  LISTED(thread.ident, T, thread_id, thread_state.thread_id);
  BESIDE(thread.id, T, id, thread_state.datastack_chunk, datastack_chunk);
  BESIDE(thread.exceptions, T, exc_info, thread_state.thread_id, thread_id);
  FIXED(exception.value, _PyErr_StackItem, exc_value);
  FIXED(exception.previous, _PyErr_StackItem, previous_item);
  BESIDE(thread.context, T, context, thread_state.datastack_chunk, datastack_chunk);
  BESIDE(thread.context_version, T, context_ver, thread_state.datastack_chunk, datastack_chunk);
#if SINCE(13)
  BESIDE(thread.state, T, state, thread_state.status, _status);
  LISTED(thread.frame, T, current_frame, thread_state.current_frame);
#elif SINCE(11)
  FIXED(thread.cframe, T, cframe);
  FIXED(thread.frame, _PyCFrame, current_frame);
#else
  FIXED(thread.frame, T, frame);
#endif
#if SINCE(11)
  LISTED(thread.native_id, T, native_thread_id, thread_state.native_thread_id);
  LISTED(thread.chunk, T, datastack_chunk, thread_state.datastack_chunk);
  FIXED(chunk.previous, _PyStackChunk, previous);
  FIXED(chunk.size, _PyStackChunk, size);
  FIXED(chunk.top, _PyStackChunk, top);
  FIXED(chunk.data, _PyStackChunk, data);
#endif
}

#if SINCE(11)
static void frame(void) {
  typedef _PyInterpreterFrame T;
  LISTED(frame.previous, T, previous, interpreter_frame.previous);
  LISTED(frame.owner, T, owner, interpreter_frame.owner);
  LISTED(frame.header_size, T, localsplus, interpreter_frame.localsplus);
#if SINCE(12)
  BESIDE(frame.function, T, f_funcobj, interpreter_frame.previous, previous);
#else
  FIXED(frame.function, T, f_func);
  FIXED(frame.is_entry, T, is_entry);
#endif
#if SINCE(13)
  LISTED(frame.executable, T, f_executable, interpreter_frame.executable);
  LISTED(frame.instruction, T, instr_ptr, interpreter_frame.instr_ptr);
#else
  FIXED(frame.executable, T, f_code);
  FIXED(frame.instruction, T, prev_instr);
  TRAIT(frame.rests_on_caches, true);
#endif
#if SINCE(14)
  VALUE(reference_tags, Py_INT_TAG);
  LISTED(frame.stack_pointer, T, stackpointer, interpreter_frame.stackpointer);
  LISTED(generator.frame, PyGenObject, gi_iframe, gen_object.gi_iframe);
#ifdef Py_GIL_DISABLED
  LISTED(frame.bytecode_index, T, tlbc_index, interpreter_frame.tlbc_index);
#endif
#else
  BESIDE(frame.stack_top, T, stacktop, interpreter_frame.instr_ptr, instr_ptr);
  FIXED(generator.frame, PyGenObject, gi_iframe);
#endif
}

static void code(void) {
  typedef PyCodeObject T;
  FIXED(code.units, PyVarObject, ob_size);
  LISTED(code.name, T, co_qualname, code_object.qualname);
  LISTED(code.filename, T, co_filename, code_object.filename);
  LISTED(code.line_table, T, co_linetable, code_object.linetable);
  LISTED(code.first_line, T, co_firstlineno, code_object.firstlineno);
  BESIDE(code.first_traceable, T, _co_firsttraceable, code_object.co_code_adaptive, co_code_adaptive);
  LISTED(code.bytecode, T, co_code_adaptive, code_object.co_code_adaptive);
#if SINCE(12)
  BESIDE(code.frame_words, T, co_framesize, code_object.firstlineno, co_firstlineno);
  BESIDE(code.version, T, co_version, code_object.firstlineno, co_firstlineno);
#else
  FIXED(code.variable_words, T, co_nlocalsplus);
#endif
  BESIDE(code.stack_words, T, co_stacksize, code_object.firstlineno, co_firstlineno);
#if SINCE(14) && defined(Py_GIL_DISABLED)
  LISTED(code.bytecode_copies, T, co_tlbc, code_object.co_tlbc);
#endif
}

static void variables(void) {
  typedef PyCodeObject T;
  LISTED(frame.variables, _PyInterpreterFrame, localsplus, interpreter_frame.localsplus);
  LISTED(code.variable_names, T, co_localsplusnames, code_object.localsplusnames);
  LISTED(code.variable_kinds, T, co_localspluskinds, code_object.localspluskinds);
  VALUE(code.cell_kinds, CO_FAST_CELL | CO_FAST_FREE);
  FIXED(code.handlers, T, co_exceptiontable);
  // From 3.14, LOAD_SPECIAL leaves `__exit__` and its `self` on the value stack, and a CALL with three cache entries
  // calls `__enter__`. Before 3.14, BEFORE_WITH leaves a bound `__exit__` and calls `__enter__` itself.
  VALUE(with.slots, SINCE(14) ? 2 : 1);
  VALUE(with.entry_units, SINCE(14) ? 4 : 1);
}

static void generator(void) {
  FIXED(frame_object.frame, PyFrameObject, f_frame);
#if SINCE(14)
  LISTED(generator.state, PyGenObject, gi_frame_state, gen_object.gi_frame_state);
#else
  FIXED(generator.state, PyGenObject, gi_frame_state);
#endif
  VALUE(generator.created, FRAME_CREATED);
  VALUE(generator.executing, FRAME_EXECUTING);
#if SINCE(13)
  VALUE(generator.delegating, FRAME_SUSPENDED_YIELD_FROM);
#endif
  VALUE(generator.delegate_depth, SINCE(15) ? 2 : 1);
}

static void dict_keys(void) {
  FIXED(module.state, PyModuleObject, md_state);
  FIXED(keys.log2_index_bytes, PyDictKeysObject, dk_log2_index_bytes);
  FIXED(keys.kind, PyDictKeysObject, dk_kind);
  FIXED(keys.entry_count, PyDictKeysObject, dk_nentries);
  FIXED(keys.indices, PyDictKeysObject, dk_indices);
  FIXED(values.items, PyDictValues, values);
  FIXED(module.dict, PyModuleObject, md_dict);
}
#else
static void frame(void) {
  typedef PyFrameObject T;
  FIXED(frame.executable, T, f_code);
  FIXED(frame.previous, T, f_back);
  FIXED(frame.value_stack, T, f_valuestack);
  FIXED(frame.generator, T, f_gen);
  FIXED(frame.last_instruction, T, f_lasti);
  FIXED(frame.header_size, T, f_blockstack);
#if SINCE(10)
  FIXED(frame.state, T, f_state);
  VALUE(frame.executing, FRAME_EXECUTING);
  VALUE(frame.steps_per_unit, 1);
#else
  FIXED(frame.state, T, f_executing);
  VALUE(frame.executing, 1);
  VALUE(frame.steps_per_unit, sizeof(_Py_CODEUNIT));
#endif
}

static void code(void) {
  typedef PyCodeObject T;
  FIXED(code.name, T, co_name);
  FIXED(code.filename, T, co_filename);
  FIXED(code.first_line, T, co_firstlineno);
  FIXED(code.stack_words, T, co_stacksize);
  FIXED(code.bytecode_object, T, co_code);
#if SINCE(10)
  FIXED(code.line_table, T, co_linetable);
  TRAIT(line_format, LineFormat::Ranges);
#else
  FIXED(code.line_table, T, co_lnotab);
  TRAIT(line_format, LineFormat::Steps);
#endif
}

static void variables(void) {
  FIXED(frame.variables, PyFrameObject, f_localsplus);
  FIXED(code.variable_names, PyCodeObject, co_varnames);
  FIXED(code.cell_names, PyCodeObject, co_cellvars);
  FIXED(code.free_names, PyCodeObject, co_freevars);
  FIXED(blocks.count, PyFrameObject, f_iblock);
  FIXED(blocks.first, PyFrameObject, f_blockstack);
  VALUE(blocks.size, sizeof(PyTryBlock));
  FIXED(blocks.type, PyTryBlock, b_type);
  FIXED(blocks.level, PyTryBlock, b_level);
  VALUE(blocks.protects, SETUP_FINALLY);
  VALUE(with.slots, 1);
}

static void generator(void) {
  FIXED(generator.frame_object, PyGenObject, gi_frame);
  VALUE(generator.delegate_depth, 1);
#if SINCE(10)
  FIXED(frame.stack_depth, PyFrameObject, f_stackdepth);
#else
  FIXED(frame.stack_end, PyFrameObject, f_stacktop);
#endif
}

// No installed header defines `PyDictKeysObject` or `PyModuleObject`. The first begins with five words: `dk_refcnt`,
// `dk_size`, `dk_lookup`, `dk_usable` and `dk_nentries`. In the second, `md_dict` follows the object's header.
static void dict_keys(void) {
  VALUE(keys.size, 1 * sizeof(void*));
  VALUE(keys.entry_count, 4 * sizeof(void*));
  VALUE(keys.indices, 5 * sizeof(void*));
  VALUE(module.dict, sizeof(PyObject));
}
#endif

static void scalars(void) {
  PyASCIIObject string = {0};
  string.state.kind = 1;
  // Where `state` begins with a member that is no bit field, as in 3.14t, MSVC puts the bit fields in the next word.
  uint32_t words[2] = {0};
  memcpy(words, &string.state, sizeof string.state);
  const size_t word = words[0] == 0;
  VALUE(string.kind_shift, __builtin_ctz(words[word]));
  LISTED(string.length, PyASCIIObject, length, unicode_object.length);
  const size_t state = offsetof(PyASCIIObject, state);
  FROM_TABLE(string.state, unicode_object.state, state + word * sizeof words[0], state);
  FROM_TABLE(string.ascii_data, unicode_object.asciiobject_size, sizeof string, sizeof string);
  FROM_TABLE(string.compact_data, unicode_object.asciiobject_size, sizeof(PyCompactUnicodeObject), sizeof string);
  LISTED(bytes.size, PyBytesObject, ob_base.ob_size, bytes_object.ob_size);
  LISTED(bytes.data, PyBytesObject, ob_sval, bytes_object.ob_sval);
#if SINCE(12)
  LISTED(integer.tag, PyLongObject, long_value.lv_tag, long_object.lv_tag);
  LISTED(integer.digits, PyLongObject, long_value.ob_digit, long_object.ob_digit);
#else
  FIXED(integer.signed_size, PyVarObject, ob_size);
  FIXED(integer.digits, PyLongObject, ob_digit);
#endif
}

static void containers(void) {
  LISTED(sequence.size, PyTupleObject, ob_base.ob_size, tuple_object.ob_size);
  LISTED(sequence.tuple_items, PyTupleObject, ob_item, tuple_object.ob_item);
  LISTED(sequence.list_items, PyListObject, ob_item, list_object.ob_item);
  FIXED(set.used, PySetObject, used);
  FIXED(set.mask, PySetObject, mask);
  FIXED(set.table, PySetObject, table);
  FIXED(dict.used, PyDictObject, ma_used);
  FIXED(bytes.array_data, PyByteArrayObject, ob_start);
}

static void synchronization(void) {
#if SINCE(13)
  TRAIT(lock.may_park, true);
#endif
#if SINCE(14)
  TRAIT(task.has_debug_offsets, true);
#endif
}

static void callables(void) {
  FIXED(function.code, PyFunctionObject, func_code);
  FIXED(function.closure, PyFunctionObject, func_closure);
  FIXED(method.function, PyMethodObject, im_func);
  FIXED(method.self, PyMethodObject, im_self);
  FIXED(method.builtin_self, PyCFunctionObject, m_self);
  FIXED(code.flags, PyCodeObject, co_flags);
  FIXED(code.argument_count, PyCodeObject, co_argcount);
  FIXED(code.short_name, PyCodeObject, co_name);
  FIXED(code.names, PyCodeObject, co_names);
  FIXED(code.constants, PyCodeObject, co_consts);
}

static void objects(void) {
  FIXED(type.base, PyTypeObject, tp_base);
  FIXED(type.members, PyTypeObject, tp_members);
  LISTED(object.type, PyObject, ob_type, pyobject.ob_type);
#ifndef Py_GIL_DISABLED
  FIXED(object.references, PyObject, ob_refcnt);
#endif
  LISTED(type.name, PyTypeObject, tp_name, type_object.tp_name);
  LISTED(type.flags, PyTypeObject, tp_flags, type_object.tp_flags);
  FIXED(type.basic_size, PyTypeObject, tp_basicsize);
  FIXED(type.dict_offset, PyTypeObject, tp_dictoffset);
  FROM_TABLE(type.shared_keys, type_object.size, offsetof(PyHeapTypeObject, ht_cached_keys), sizeof(PyTypeObject));
  LISTED(dict.keys, PyDictObject, ma_keys, dict_object.ma_keys);
  LISTED(dict.values, PyDictObject, ma_values, dict_object.ma_values);
#if SINCE(11)
  VALUE(type.managed_dict_flag, Py_TPFLAGS_MANAGED_DICT);
#endif
#if SINCE(13)
  VALUE(object.managed_dict_before, -MANAGED_DICT_OFFSET);
  VALUE(type.inline_values_flag, Py_TPFLAGS_INLINE_VALUES);
  FIXED(values.valid, PyDictValues, valid);
#elif SINCE(11)
  // CPython's accessors only add an offset to the object's address, so a dummy object reveals that offset.
  static PyObject objects[4];
  const char* object = (const char*)&objects[3];
#if SINCE(12)
  VALUE(object.managed_dict_before, object - (const char*)_PyObject_DictOrValuesPointer(&objects[3]));
#else
  VALUE(object.managed_dict_before, object - (const char*)_PyObject_ManagedDictPointer(&objects[3]));
  VALUE(object.managed_values_before, object - (const char*)_PyObject_ValuesPointer(&objects[3]));
#endif
#endif
}

int main(void) {
#if SINCE(13)
  VALUE(table_size, sizeof(_Py_DebugOffsets));
#endif
  interpreter();
  collector();
  gil();
  thread();
  frame();
  code();
  variables();
  generator();
  containers();
  synchronization();
  callables();
  dict_keys();
  scalars();
  objects();
}
