#include "python/tasks/gc_lists.h"

#include <set>

#include "catch.h"
#include "fixtures/fake_target.h"

namespace pystack::test {
namespace {

// A `GCState` with two generations, and objects that are no more than their `PyGC_Head`.
struct Heap {
  static constexpr Address kHeadSize = 2 * kWord;

  explicit Heap(std::size_t count) {
    layout.collector.size = 64;
    for (const Address head : {young, old}) link(head, head);
    for (std::size_t index = 0; index < count; ++index) append(old, node(index));
  }

  [[nodiscard]] Address node(std::size_t index) const { return nodes + index * kHeadSize; }

  Address word(Address address) {
    memory.forget();
    return objects.word(address);
  }

  void link(Address first, Address second) { target.put(first, second), target.put(second + kWord, first); }
  void append(Address head, Address last) { link(word(head + kWord), last), link(last, head); }
  void untrack(Address gone) { link(word(gone + kWord), word(gone)), target.put(gone, Address{0}); }

  FakeTarget target;
  python::Layout layout;
  PageCache memory{target};
  python::Objects objects{layout, memory};
  python::GcLists lists{objects};
  Address young = target.allocate(kPage);
  Address old = young + 3 * kWord;
  Address nodes = target.allocate(8 * kPage);
  std::set<Address> visited;
  python::GcLists::Visit visit = [this](Address object) { visited.insert(object - kHeadSize); };
};

}  // namespace

TEST_CASE("a walk of the collector's lists goes on when the object at which it paused is gone") {
  Heap heap(1000);
  heap.lists.begin_walk(heap.young);
  heap.lists.continue_walk(GENERATE(std::size_t{100}, std::size_t{257}, std::size_t{700}), heap.visit);
  REQUIRE(heap.lists.is_walking());
  const Address last = *heap.visited.rbegin();
  heap.untrack(last);
  if (GENERATE(false, true)) heap.append(heap.young, last);
  heap.lists.continue_walk(2000, heap.visit);
  CHECK_FALSE(heap.lists.is_walking());
  CHECK_FALSE(heap.lists.is_incomplete());
  CHECK(heap.visited.size() == 1000);
}

TEST_CASE("a list of the collector that is broken or runs in a circle is given up, and the next is walked") {
  Heap heap(10);
  for (std::size_t index = 10; index < 20; ++index) heap.append(heap.young, heap.node(index));
  heap.target.put(heap.node(14), GENERATE(false, true) ? heap.node(12) : 0);
  heap.lists.begin_walk(heap.young);
  heap.lists.continue_walk(10'000, heap.visit);
  CHECK_FALSE(heap.lists.is_walking());
  CHECK(heap.lists.is_incomplete());
  CHECK(heap.visited.size() == 15);
}

TEST_CASE("the newest objects are found without a walk of the heap, even behind a reused address") {
  Heap heap(1000);
  heap.lists.begin_walk(heap.young);
  heap.lists.visit_newest(heap.visit);
  heap.visited.clear();
  heap.untrack(heap.node(999));
  for (std::size_t index = 1000; index < 1100; ++index) heap.append(heap.old, heap.node(index));
  heap.append(heap.old, heap.node(999));
  heap.lists.visit_newest(heap.visit);
  CHECK(std::distance(heap.visited.lower_bound(heap.node(1000)), heap.visited.end()) == 100);
  CHECK(heap.visited.size() < 150);
}

}  // namespace pystack::test
