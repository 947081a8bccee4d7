#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/integer_map.h"
#include "profile/stack_table.h"
#include "python/code/code.h"
#include "target/mirror.h"

namespace pystack::python {

struct Scope;

struct CachedCode : Code {
  explicit CachedCode(Code code) : Code(std::move(code)) {}

  std::uint64_t checked_epoch = 0;
  std::uint64_t seen_after_batch = 0;  // When it was read or checked later than the copy, where code gets replaced.
  bool took_an_address = false;        // From another that we knew.
  std::optional<FunctionId> function_id;
  Address function_object = 0;  // One that has this code, where frames do not say which they run.
  Address looped_over_by = 0;   // The code in which a loop or an await was last seen to resume it.
  std::uint8_t looks_for_function = 0;
  std::vector<Address> bytecode_copies;  // By a frame's `bytecode_index`. Null where not read yet.
  std::shared_ptr<const Scope> scope;    // Read by `Variables` when it is first needed.
};

// The code objects of one interpreter. CPython reuses a freed one's address at once, so a cached code is checked
// against the target once in every epoch, and an epoch ends whenever a code object may have been freed.
class CodeCache {
 public:
  using Pointer = std::shared_ptr<CachedCode>;

  CodeCache(const Objects& objects, StackTable& stacks)
      : objects_(objects), stacks_(stacks), fingerprints_(objects.memory()) {}

  // How batches are followed up where the interpreter does not count freed code.
  enum class Checking : std::uint8_t {
    Strict,   // Each ends an epoch, and fetches the fingerprints.
    Retry,    // A further copy in one sample. What that sample has checked stands, and the rest is read as needed.
    Lenient,  // The same across samples. See `Interpreter::read_stack`.
  };
  // Once the program has been seen to replace code, it is always strict.
  void set_checking(Checking checking) { checking_ = reuses_addresses_ ? Checking::Strict : checking; }
  [[nodiscard]] Checking checking() const { return checking_; }

  // Has the batch fetch what checks will need, if there are likely to be any.
  void stage(Batch& batch);

  // After each batch: the interpreter's count of freed code objects, if it keeps one.
  void note_generation(std::optional<std::uint64_t> generation);

  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }

  // Whether that code object is still the one at its address.
  bool is_current(CachedCode& code) { return code.checked_epoch == epoch_ || check(code); }

  // Whether it may have taken another's address only after the present copy was made, so that a frame in the copy
  // is the other's.
  [[nodiscard]] bool may_be_newer_than_copy(const CachedCode& code) const { return code.seen_after_batch == batches_; }

  Read<Pointer> find(Address address);

  // The unit of `code` to which a frame's instruction pointer points.
  Read<std::uint32_t> unit_at(CachedCode& code, Address instruction, std::int32_t bytecode_index);

  // The same for a frame on the heap, which counts steps. One that has not begun gets the unit after the last.
  [[nodiscard]] Read<std::uint32_t> unit_of_step(const Code& code, std::int32_t step) const;

  FrameId frame_at(CachedCode& code, std::uint32_t unit);

 private:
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
  bool has_loaded_ = false;  // Since the last batch.
  std::uint64_t batches_ = 1;
};

}  // namespace pystack::python
