#pragma once

#include <cstddef>
#include <optional>

#include "base/integer_map.h"
#include "python/inspect/variables.h"
#include "python/stack/frame_chain.h"

namespace pystack::python {

// Recognizes the frames that the garbage collector has called: finalizers, generators that it closes, weak reference
// callbacks and the entries of `gc.callbacks`. Only versions without `_gc_runtime_state.frame` need this.
//
// Reference counting calls the same finalizers and weak reference callbacks, but leaves their arguments in another
// state, so a frame that is recognized proves that its thread is the one that collects.
class CollectorCalls {
 public:
  // `gc_state` is the address of the `_gc_runtime_state`.
  CollectorCalls(const Objects& objects, CodeCache& codes, Address gc_state)
      : objects_(objects), variables_(objects, codes), gc_state_(gc_state) {}

  struct Search {
    std::optional<std::size_t> callee;  // The index in the chain of the outermost frame that the collector called.
    bool is_conclusive = true;          // False if a frame moved on before its arguments could be read.
  };

  // Reads the target only for stacks that several earlier searches have not cleared.
  Search search(const FrameChain& chain);

  // Whether the target's memory still shows the frame at the same instruction.
  [[nodiscard]] bool is_unmoved(const ChainedFrame& frame) const;

 private:
  [[nodiscard]] bool is_cleared(const ChainedFrame& frame) const;
  [[nodiscard]] bool is_callee(const ChainedFrame& frame) const;
  [[nodiscard]] bool is_finalized(Address object) const;
  [[nodiscard]] bool is_cleared_reference(Address object) const;
  [[nodiscard]] bool is_gc_callback(Address code) const;
  [[nodiscard]] Address code_of(Address callable) const;

  const Objects& objects_;
  Variables variables_;
  Address gc_state_;

  // By the id of a stack: how many searches have found that the collector called none of its frames. Negative once one
  // has found that it did.
  IntegerMap<int> acquittals_;
};

}  // namespace pystack::python
