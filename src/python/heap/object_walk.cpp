#include "python/heap/object_walk.h"

#include <algorithm>

namespace pystack::python {
namespace {

constexpr std::size_t kBatchSize = 1 << 18;
constexpr std::uint64_t kReferencesBetweenClocks = 1 << 12;

// No system that we support maps anything outside these.
constexpr Address kLowestAddress = 1 << 15;
constexpr Address kHighestAddress = Address{1} << 52;

}  // namespace

bool ObjectWalk::is_counted(Address object) {
  const Address number = object / kGranule / kGranulesInBlock;
  if (last_block_.first != number) {
    const auto known = block_at_.find(number);
    last_block_ = {number, known == block_at_.end() ? nullptr : known->second};
  }
  return last_block_.second != nullptr && last_block_.second->test(object / kGranule % kGranulesInBlock);
}

// Returns its type, or null if it has been counted before or is not there.
HeapType* ObjectWalk::count(const Entry& entry) {
  const Address object = entry.object();
  if (is_counted(object)) return nullptr;
  HeapType* type = reader_.type_of(object, entry.is_guess != 0);
  const std::optional<std::uint64_t> bytes = type != nullptr ? reader_.size_of(object, *type) : std::nullopt;
  if (!bytes) {
    census_.missed += entry.is_guess != 0 ? 0 : 1;
    return nullptr;
  }
  if (last_block_.second == nullptr) last_block_.second = block_at_[last_block_.first] = &blocks_.emplace_back();
  last_block_.second->set(object / kGranule % kGranulesInBlock);
  ++type->count;
  type->bytes += *bytes;
  tree_.add(entry.path, *type, *bytes);
  return type;
}

// Of two paths to one object, the earlier one has the lower number.
void ObjectWalk::count_batch() {
  const auto is_before = [](const Entry& a, const Entry& b) {
    return a.object() != b.object() ? a.object() < b.object() : a.path < b.path;
  };
  if (!std::ranges::is_sorted(batch_, is_before)) std::ranges::sort(batch_, is_before);
  for (const Entry& entry : batch_) {
    const HeapType* type = count(entry);
    if (type == nullptr || !type->has_references) continue;
    const bool is_frame = type->kind == HeapType::Kind::Generator || type->kind == HeapType::Kind::Frame;
    (is_frame && !includes_frames_ ? frames_ : queue_).push_back(entry);
  }
  batch_.clear();
}

void ObjectWalk::add_root(Address object, Path path, bool is_guess) {
  if (is_counted(object)) return;
  batch_.emplace_back(object, path, is_guess);
  if (batch_.size() == kBatchSize) count_batch();
}

bool ObjectWalk::visit(const Reference& reference) {
  if (++references_ % kReferencesBetweenClocks == 0 && std::chrono::steady_clock::now() > deadline_)
    census_.is_cut = true;
  if (census_.is_cut) return false;
  const Address object = reference.object;
  const bool is_guess = reference.kind == Reference::Kind::Guess;
  if (is_guess && (object < kLowestAddress || object >= kHighestAddress || object % kWord != 0)) return true;
  if (reference.kind == Reference::Kind::OwnDict) return count({object, expanded_, false}) != nullptr;
  if (!is_counted(object)) add_root(object, tree_.follow(expanded_, reference), is_guess);
  return true;
}

void ObjectWalk::expand(const Entry& entry) {
  expanded_ = entry.path;
  const HeapType* type = reader_.type_of(entry.object());
  census_.missed += type != nullptr ? reader_.visit_references(entry.object(), *type, *this) : 1;
}

void ObjectWalk::take_one_step() {
  count_batch();
  for (std::size_t left = queue_.size(); left > 0 && !census_.is_cut; --left) {
    const Entry entry = queue_.front();
    queue_.pop_front();
    expand(entry);
  }
}

void ObjectWalk::run() {
  while ((!batch_.empty() || !queue_.empty()) && !census_.is_cut) take_one_step();
}

void ObjectWalk::include_frames() {
  includes_frames_ = true;
  queue_.insert(queue_.end(), frames_.begin(), frames_.end());
  frames_.clear();
}

}  // namespace pystack::python
