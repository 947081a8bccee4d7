#include "python/tasks/gc_lists.h"

#include <algorithm>
#include <utility>

namespace pystack::python {
namespace {

// A `PyGC_Head` is `_gc_next` and `_gc_prev`, each with flags in its two low bits.
constexpr Address kGcHeadSize = 2 * kWord;
constexpr Address kLinkFlags = 3;

constexpr std::size_t kCheckpointDistance = 256;
constexpr int kMaxBreaks = 64;  // In one list.

constexpr std::size_t kMaxNewest = 2048;  // Of one list, in one call.
constexpr std::size_t kMaxRemembered = 1 << 15;
constexpr int kKnownLinksToStop = 16;

}  // namespace

Address GcLists::next_of(Address node) const { return objects_.word(node) & ~kLinkFlags; }

Address GcLists::previous_of(Address node) const { return objects_.word(node + kWord) & ~kLinkFlags; }

bool GcLists::is_head(Address node) const {
  return !heads_.empty() && node >= heads_.front() && node <= heads_.back() &&
         std::binary_search(heads_.begin(), heads_.end(), node);
}

// Patch releases have changed the generations in `GCState`, so the heads are not taken from the layout. A head is any
// pair of words there to which a neighbour in the list links back.
void GcLists::begin_walk(Address state) {
  objects_.memory().forget();
  for (Address head = state; head < state + objects_.layout().collector.size; head += kWord) {
    if (!is_head(head) && (previous_of(next_of(head)) == head || next_of(previous_of(head)) == head))
      heads_.insert(std::upper_bound(heads_.begin(), heads_.end(), head), head);
  }
  is_incomplete_ = false;
  begin_list(0);
}

void GcLists::begin_list(std::size_t list) {
  list_ = list;
  node_ = is_walking() ? heads_[list] : 0;
  position_ = steps_ = 0;
  breaks_ = 0;
  guard_ = {};
  checkpoints_.clear();
}

void GcLists::give_up_list() {
  is_incomplete_ = true;
  begin_list(list_ + 1);
}

// The node that we stood on was freed or has moved to another list. So may the last checkpoint, which is therefore
// used only once.
void GcLists::go_back() {
  if (++breaks_ > kMaxBreaks) return give_up_list();
  objects_.memory().forget();
  guard_ = {};
  position_ = checkpoints_.size() * kCheckpointDistance;
  node_ = checkpoints_.empty() ? heads_[list_] : checkpoints_.back();
  if (!checkpoints_.empty()) checkpoints_.pop_back();
}

void GcLists::continue_walk(std::size_t count, const Visit& visit) {
  objects_.memory().forget();
  for (; count > 0 && is_walking(); --count) {
    node_ = next_of(node_);
    if (node_ == heads_[list_]) {
      begin_list(list_ + 1);
    } else if (node_ == 0 || is_head(node_) || guard_.has_looped(node_)) {
      go_back();
    } else if (++position_ > kMaxObjects || ++steps_ > 2 * kMaxObjects) {
      give_up_list();
    } else {
      if (position_ / kCheckpointDistance > checkpoints_.size()) checkpoints_.push_back(node_);
      visit(node_ + kGcHeadSize);
    }
  }
}

// `_PyObject_GC_TRACK` appends a new object to the youngest list, and a collection appends the survivors to an older
// one. So each list is walked backwards until it looks as it did before. One known node does not show that, because
// the allocator reuses addresses at once: it takes a run of known links.
void GcLists::visit_newest(const Visit& visit) {
  objects_.memory().forget();
  if (seen_before_.size() > kMaxRemembered) forget_newest();
  for (const Address head : heads_) {
    Address node = previous_of(head);
    int known_links = 0;
    for (std::size_t count = 0; count < kMaxNewest && known_links < kKnownLinksToStop; ++count) {
      if (node == 0 || is_head(node)) break;
      visit(node + kGcHeadSize);
      const Address previous = previous_of(node);
      known_links = std::exchange(seen_before_[node], previous) == previous ? known_links + 1 : 0;
      node = previous;
    }
  }
}

}  // namespace pystack::python
