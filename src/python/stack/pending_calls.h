#pragma once

#include <span>
#include <vector>

#include "python/stack/call_check.h"

namespace pystack::python {

// The calls of one sample that `check_call` has not confirmed. A tear seldom looks the same twice, so a call that
// enough copies in a row show is real. A kind of call that we did not foresee thus costs copies, and not the stack.
class PendingCalls {
 public:
  void clear() { calls_.clear(); }

  // Forgets the calls that the last copy did not show.
  void begin_copy();

  // Notes that the present copy shows this call. True if that has now happened often enough.
  bool is_proven(const Call& call, CallCheck check);

  // Notes all the calls among these frames, which are innermost first. Otherwise each call above a refused one would
  // need several copies of its own, and a stack of bound methods would take as many samples as it has frames.
  void note_all(std::span<const ChainedFrame> frames);

 private:
  struct Pending {
    Address caller_code = 0;
    Address caller_instruction = 0;
    Address callee_code = 0;
    int copies = 0;
    bool seen_now = false;
  };

  int count(const ChainedFrame& caller, const ChainedFrame& callee);

  std::vector<Pending> calls_;
};

}  // namespace pystack::python
