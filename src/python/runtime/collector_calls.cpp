#include "python/runtime/collector_calls.h"

#include <algorithm>
#include <vector>

namespace pystack::python {
namespace {

constexpr std::size_t kMaxStacks = 1 << 16;
constexpr std::size_t kMaxFramesSearched = 4096;  // In one search. The next one goes on from there.
constexpr std::size_t kMaxCallbacks = 64;
constexpr int kMaxWrappers = 4;

// The object or the weak reference is a callee's first argument, or the second if the first is a bound `self`.
constexpr std::size_t kArguments = 2;

// One search is not enough. A brief callee may be read in one call, and its arguments after that has returned, and then
// it may be at the same instruction of its next call.
constexpr int kSearchesToClear = 8;

constexpr std::uint32_t kHasGc = 1U << 14;  // `Py_TPFLAGS_HAVE_GC`

LiveFrame as_live(const ChainedFrame& frame) {
  return {frame.address, frame.code, frame.unit, frame.words.instruction};
}

bool is_del_method(const ChainedFrame& frame) { return frame.code->function.name.ends_with("__del__"); }

}  // namespace

// `finalize_garbage` sets this bit before it calls `tp_finalize`. `PyObject_CallFinalizer`, which runs when a reference
// count drops to zero, sets it afterwards. A static type has no `PyGC_Head`, although its metatype has the flag.
bool CollectorCalls::is_finalized(Address object) const {
  const Layout& layout = objects_.layout();
  if (object == 0 || objects_.is_of(object, Objects::Type)) return false;
  if ((get(objects_.memory(), objects_.type_of(object), layout.type.flags).value_or(0) & kHasGc) == 0) return false;
  const Address byte = object + static_cast<Address>(layout.collector.finalized_byte);
  return (get(objects_.memory(), byte, Field<std::uint8_t>{0}).value_or(0) & layout.collector.finalized_bit) != 0;
}

// A `PyWeakReference` begins with `wr_object` and `wr_callback`. The collector sets the first to None and leaves the
// second, whereas `PyObject_ClearWeakRefs` also takes the callback out before it calls it.
bool CollectorCalls::is_cleared_reference(Address object) const {
  if (!objects_.is_instance(object, "weakref.ReferenceType") && !objects_.is_instance(object, "weakref")) return false;
  return objects_.has_type(objects_.first_member(object), "NoneType") &&
         objects_.word(object + objects_.layout().object_header_size() + kWord) != 0;
}

// The code object that runs when `callable` is called, or null if that is C code.
Address CollectorCalls::code_of(Address callable) const {
  const Layout& layout = objects_.layout();
  for (int wrappers = 0; callable != 0 && wrappers <= kMaxWrappers; ++wrappers) {
    if (objects_.has_type(callable, "function")) return objects_.member(callable, layout.function.code);
    const bool wraps = objects_.has_type(callable, "method") || objects_.has_type(callable, "functools.partial");
    callable = wraps ? objects_.first_member(callable) : objects_.class_attribute(callable, "__call__");
  }
  return 0;
}

bool CollectorCalls::is_gc_callback(Address code) const {
  const Address list = objects_.member(gc_state_, objects_.layout().collector.callbacks);
  const std::vector<Address> callbacks = objects_.sequence(list, kMaxCallbacks).value_or(std::vector<Address>());
  return std::any_of(callbacks.begin(), callbacks.end(), [&](Address next) { return code_of(next) == code; });
}

bool CollectorCalls::is_callee(const ChainedFrame& frame) const {
  const Layout& layout = objects_.layout();
  const Address generator = frame.owner == Owner::Generator ? frame.address - layout.generator.frame
                                                            : objects_.member(frame.address, layout.frame.generator);
  if (generator != 0) return is_finalized(generator);

  const std::vector<Scope::Variable>& names = variables_.scope(*frame.code).variables;
  for (std::size_t index = 0; index < std::min(names.size(), kArguments); ++index) {
    Address argument = variables_.find(as_live(frame), names[index].name);
    if (objects_.has_type(argument, "tuple")) {  // It may be `*args`.
      const std::vector<Address> items = objects_.sequence(argument, 1).value_or(std::vector<Address>());
      argument = items.empty() ? 0 : items[0];
    }
    if ((index == 0 && is_finalized(argument)) || is_cleared_reference(argument)) return true;
  }
  return is_gc_callback(frame.code->address);
}

bool CollectorCalls::is_unmoved(const ChainedFrame& frame) const { return variables_.is_unmoved(as_live(frame)); }

bool CollectorCalls::is_cleared(const ChainedFrame& frame) const {
  const auto known = acquittals_.find(frame.stack);
  return known != acquittals_.end() && known->second >= kSearchesToClear;
}

CollectorCalls::Search CollectorCalls::search(const FrameChain& chain) {
  const std::vector<ChainedFrame>& frames = chain.frames();
  std::size_t first = frames.size();
  while (first > 0 && !is_cleared(frames[first - 1])) --first;
  if (acquittals_.size() > kMaxStacks) acquittals_.clear();

  Search found;
  bool may_clear = true;
  for (std::size_t index = first; index < frames.size(); ++index) {
    if (index - first == kMaxFramesSearched) return {std::nullopt, false};
    const ChainedFrame& frame = frames[index];
    if (!frame.shown) continue;
    int& acquittals = acquittals_[frame.stack];
    if (frame.owner == Owner::Heap || index == 0 || !frames[index - 1].code) {  // C code called it.
      if (is_callee(frame)) {
        acquittals = -1;
        return {index, true};
      }
      // A frame that has returned stays at its last instruction, and has lost its arguments.
      const bool has_returned = frame.unit >= frame.code->unit_count() || frame.site().action == Action::Returns;
      found.is_conclusive = found.is_conclusive && !has_returned && is_unmoved(frame);
      // The same line may reach the same `__del__` through the collector next time.
      may_clear = may_clear && found.is_conclusive && acquittals >= 0 && !is_del_method(frame);
    }
    if (may_clear) ++acquittals;
  }
  return found;
}

}  // namespace pystack::python
