#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/integer_map.h"
#include "profile/stack_table.h"
#include "python/code/code.h"
#include "target/host.h"
#include "target/mirror.h"

namespace pystack::python {

struct Bytecode;
struct CallHistory;
struct Scope;

struct CachedCode : Code {
  explicit CachedCode(Code code) : Code(std::move(code)) {}

  std::uint64_t checked_epoch = 0;
  std::uint64_t seen_after_batch = 0;  // The batch after which it was read or checked, in a program that replaces code.
  Instant loaded_at;
  Instant contents_trusted_until;  // See `CodeCache::time_to_trust_contents`.
  bool took_an_address = false;    // It replaced another cached code object at the same address.
  std::optional<FunctionId> function_id;
  Address looped_over_by = 0;  // The code whose loop or await was last seen to resume this one.

  std::shared_ptr<CallHistory> history;  // Made by `history_of` when it is first needed.
  // The entries of `co_tlbc`, by a frame's `tlbc_index`. Null where not read yet.
  std::vector<Address> bytecode_copies;
  std::shared_ptr<const Scope> scope;        // Read by `Variables` when it is first needed.
  std::shared_ptr<const Bytecode> bytecode;  // Likewise by `bytecode_of`.
};

// The code objects of one interpreter. CPython reuses the address of a freed `PyCodeObject` at once. So time is divided
// into epochs, each of which ends when a code object may have been freed, and a cached code object is compared with the
// target once in each epoch in which it is used.
class CodeCache {
 public:
  using Pointer = std::shared_ptr<CachedCode>;

  CodeCache(const Objects& objects, StackTable& stacks)
      : objects_(objects), stacks_(stacks), fingerprints_(objects.memory(), kCopiesOfUnusedCode) {}

  // When code is checked in versions without `PyInterpreterState._code_object_generation`, the count of freed code
  // objects.
  enum class Checking : std::uint8_t {
    Strict,   // Each batch ends an epoch, and copies the fingerprints.
    Retry,    // For a further copy in one sample: the checks of that sample stay valid.
    Lenient,  // Checks also stay valid from one sample to the next. See `Interpreter::read_stack`.
  };
  // Once the program has been seen to reuse the address of a code object, checking is always strict.
  void set_checking(Checking checking) { checking_ = reuses_addresses_ ? Checking::Strict : checking; }
  [[nodiscard]] Checking checking() const { return checking_; }

  void set_time(Instant now) { now_ = now; }

  // Adds the fingerprints to the batch, if they are likely to be checked.
  void stage(Batch& batch);

  // To be called after each batch, with `_code_object_generation` if the interpreter has it.
  void note_generation(std::optional<std::uint64_t> generation);

  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }

  // Whether that code object is still the one at its address.
  bool is_current(CachedCode& code) { return code.checked_epoch == epoch_ || check(code); }

  // Whether this code object may have taken its address only after the present copy was made. A frame in the copy would
  // then belong to the code object that was there before.
  [[nodiscard]] bool may_be_newer_than_copy(const CachedCode& code) const { return code.seen_after_batch == batches_; }

  Read<Pointer> find(Address address);

  // The index of the code unit to which a frame's `instr_ptr` or `prev_instr` points.
  Read<std::uint32_t> unit_at(CachedCode& code, Address instruction, std::int32_t bytecode_index);

  // The same for `PyFrameObject.f_lasti`, which counts bytes before 3.10. A frame that has not started gets the index
  // after the last unit.
  [[nodiscard]] Read<std::uint32_t> unit_of_step(const Code& code, std::int32_t step) const;

  FunctionId function_of(CachedCode& code);
  FrameId frame_at(CachedCode& code, std::uint32_t unit);

  [[nodiscard]] const Objects& objects() const { return objects_; }

 private:
  // Each range costs a fifth of a read of its own, and most code is not on the stack again within as many ticks.
  static constexpr std::uint64_t kCopiesOfUnusedCode = 5;

  [[nodiscard]] Duration time_to_trust_contents(const CachedCode& code) const;
  bool check(CachedCode& code);
  Read<void> read_bytecode_copy(CachedCode& code, std::size_t index);

  const Objects& objects_;
  StackTable& stacks_;
  IntegerMap<Pointer> codes_;
  std::size_t cached_units_ = 0;

  Mirror fingerprints_;
  bool fingerprints_staged_ = false;
  Checking checking_ = Checking::Strict;
  bool epoch_ended_lately_ = true;
  std::optional<std::uint64_t> generation_;
  std::uint64_t epoch_ = 1;
  bool reuses_addresses_ = false;
  bool reuses_members_ = false;  // A code object has differed from its predecessor only in its contents.
  Instant now_;
  bool has_loaded_ = false;  // Since the last batch.
  std::uint64_t batches_ = 1;
};

}  // namespace pystack::python
