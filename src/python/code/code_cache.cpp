#include "python/code/code_cache.h"

namespace pystack::python {
namespace {

// Past this much bytecode the cache starts anew, so that a target that keeps making code does not make us grow.
constexpr std::size_t kMaxCachedUnits = 1 << 20;
constexpr std::size_t kUnitsPerEntry = 32;  // What an entry costs beside its bytecode.

constexpr std::int32_t kMaxBytecodeCopies = 1 << 20;

}  // namespace

void CodeCache::stage(Batch& batch) {
  if (checking_ != Checking::Strict && !generation_) return;
  fingerprints_staged_ = epoch_ended_lately_;
  if (fingerprints_staged_) batch.add(fingerprints_);
}

void CodeCache::note_generation(std::optional<std::uint64_t> generation) {
  ++batches_;
  // Reading a new code object takes long enough for code to be replaced meanwhile, so it ends the epoch too.
  const bool has_loaded = std::exchange(has_loaded_, false);
  if (checking_ != Checking::Strict && !generation && !has_loaded) return;
  epoch_ended_lately_ = !generation || generation != generation_;
  if (epoch_ended_lately_) ++epoch_;
  generation_ = generation;
}

// Without `co_version`, the contents of a code object's strings lie in four more places. They can differ while all its
// members and pointers are the same only if it was freed and made anew in the very same blocks, as a loop over `exec`
// or `eval` does. So they are checked less often in a function that has lasted, unless the program has been seen to do
// that.
Duration CodeCache::time_to_trust_contents(const CachedCode& code) const {
  constexpr Duration kLasting = std::chrono::milliseconds(50);
  const std::string& name = code.function.name;
  const bool is_lasting = now_ - code.loaded_at >= kLasting && name != "<module>" && name != "<lambda>";
  return is_lasting && !code.took_an_address && !reuses_members_ ? std::min((now_ - code.loaded_at) / 4, 4 * kLasting)
                                                                 : Duration();
}

bool CodeCache::check(CachedCode& code) {
  const bool is_copied = fingerprints_staged_ && (checking_ == Checking::Strict || generation_);
  // A freed code object still matches its fingerprint, and the generation will not rise again when a new one takes its
  // address. So it has to be recognized as freed now.
  const auto is_there = [&](auto& memory) {
    if (!code.fingerprint.matches(memory, false)) return false;
    if (generation_ && looks_freed(memory, objects_.layout(), code.address)) return false;
    if (!code.fingerprint.has_contents() || (now_ < code.contents_trusted_until && !reuses_members_)) return true;
    // Contents that are seldom checked should not join the next copies.
    const Duration trust = time_to_trust_contents(code);
    const bool is_same =
        trust == Duration() ? code.fingerprint.matches(memory) : code.fingerprint.matches(objects_.memory());
    reuses_members_ = reuses_members_ || (!is_same && trust != Duration());
    if (is_same) code.contents_trusted_until = now_ + trust;
    return is_same;
  };
  if (code.took_an_address && !generation_ && !(is_copied && code.fingerprint.is_in(fingerprints_))) {
    code.seen_after_batch = batches_;
  }
  if (!(is_copied ? is_there(fingerprints_) : is_there(objects_.memory()))) return false;
  code.checked_epoch = epoch_;
  code.bytecode_copies.clear();
  return true;
}

Read<CodeCache::Pointer> CodeCache::find(Address address) {
  const auto known = codes_.find(address);
  const bool replaces = known != codes_.end();
  if (replaces && is_current(*known->second)) return known->second;
  TRY_SET(Code code, read_code(objects_, address));
  if (replaces) cached_units_ -= known->second->sites.size() + kUnitsPerEntry;
  if (cached_units_ > kMaxCachedUnits + code.sites.size()) {
    codes_.clear();
    cached_units_ = 0;
  }
  cached_units_ += code.sites.size() + kUnitsPerEntry;
  auto cached = std::make_shared<CachedCode>(std::move(code));
  cached->checked_epoch = epoch_;
  cached->loaded_at = now_;
  reuses_addresses_ = reuses_addresses_ || replaces;
  if (reuses_addresses_) cached->seen_after_batch = batches_;
  cached->took_an_address = replaces;
  has_loaded_ = true;
  codes_[address] = cached;
  return cached;
}

// Reads one entry of `co_tlbc`, the thread-local bytecode of a free-threaded build. Its neighbours are read too, since
// other threads are likely to run the same code.
Read<void> CodeCache::read_bytecode_copy(CachedCode& code, std::size_t index) {
  constexpr std::size_t kNeighbours = 64;
  PageCache& memory = objects_.memory();
  TRY_SET(const Address copies, get(memory, code.address, objects_.layout().code.bytecode_copies));
  TRY_SET(const std::uint64_t count, get_word(memory, copies));
  if (index >= count) return fail(Fault::Malformed);
  const std::size_t first = index - index % kNeighbours;
  const std::size_t end = std::min<std::size_t>(count, first + kNeighbours);
  code.bytecode_copies.resize(std::max(code.bytecode_copies.size(), end));
  for (std::size_t next = first; next < end; ++next) {
    TRY_SET(code.bytecode_copies[next], get_word(memory, copies + kWord * (1 + next)));
  }
  return {};
}

Read<std::uint32_t> CodeCache::unit_at(CachedCode& code, Address instruction, std::int32_t bytecode_index) {
  Address bytecode = code.address + objects_.layout().code.bytecode;
  if (bytecode_index < 0 || bytecode_index > kMaxBytecodeCopies) return fail(Fault::Malformed);
  if (const auto index = static_cast<std::size_t>(bytecode_index); index != 0) {
    if (index >= code.bytecode_copies.size() || code.bytecode_copies[index] == 0) TRY(read_bytecode_copy(code, index));
    bytecode = code.bytecode_copies[index];
  }
  if (objects_.layout().frame.rests_on_caches && instruction + 2 == bytecode) return code.unit_count();
  const Address unit = (instruction - bytecode) / 2;
  if (unit >= code.unit_count()) return fail(Fault::Malformed);
  return static_cast<std::uint32_t>(unit);
}

Read<std::uint32_t> CodeCache::unit_of_step(const Code& code, std::int32_t step) const {
  if (step < 0) return code.unit_count();
  const auto unit = static_cast<std::uint32_t>(step / objects_.layout().frame.steps_per_unit);
  if (unit > code.unit_count()) return fail(Fault::Malformed);
  return unit;
}

FunctionId CodeCache::function_of(CachedCode& code) {
  if (!code.function_id) code.function_id = stacks_.intern(code.function);
  return *code.function_id;
}

FrameId CodeCache::frame_at(CachedCode& code, std::uint32_t unit) {
  Site& site = code.sites[unit];
  if (site.frame == Site::kUnnamed) site.frame = stacks_.intern(Frame{function_of(code), code.position_of(unit).line});
  return site.frame;
}

}  // namespace pystack::python
