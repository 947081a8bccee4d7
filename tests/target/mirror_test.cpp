#include "target/mirror.h"

#include <random>

#include "catch.h"
#include "fixtures/fake_target.h"

namespace pystack::test {
namespace {

struct Mirrored {
  void refresh() {
    target.ranges_read.clear();
    batch.add(mirror);
    REQUIRE(batch.read());
  }

  FakeTarget target;
  PageCache pages{target};
  Batch batch{pages};
  Mirror mirror{pages};
  Address first = target.allocate(4 * kPage);
  Address second = target.allocate(kPage);
};

}  // namespace

TEST_CASE_METHOD(Mirrored, "what was missed is in the next copy, with near ranges merged") {
  for (const Address address : {second, first + 500, first}) REQUIRE(get_word(mirror, address) == 0U);
  CHECK(mirror.missed());
  target.put(first + 500, Address{7});
  refresh();
  CHECK(target.ranges_read == std::vector{first, second});

  target.put(first + 500, Address{8});
  CHECK(get_word(mirror, first + 500) == 7U);
  CHECK_FALSE(mirror.missed());
}

TEST_CASE_METHOD(Mirrored, "ranges are copied in the order asked for") {
  for (const Address address : {first, first + 3 * kPage, second}) REQUIRE(get_word(mirror, address));
  mirror.set_order({{second}, first});
  refresh();
  CHECK(target.ranges_read == std::vector{second, first + 3 * kPage, first});
}

TEST_CASE_METHOD(Mirrored, "a range that is unmapped costs no other") {
  target.put(second, Address{5});
  for (const Address address : {first, second}) REQUIRE(get_word(mirror, address));
  target.unmap(first);
  refresh();
  CHECK(get_word(mirror, first).error() == Fault::Unmapped);
  CHECK(get_word(mirror, second) == 5U);
}

TEST_CASE_METHOD(Mirrored, "what nobody looks at leaves the plan") {
  for (const Address address : {first, first + 1000, second}) REQUIRE(get_word(mirror, address));
  for (int tick = 0; tick < 2100; ++tick) {
    refresh();
    REQUIRE(get_word(mirror, first + 1000));
  }
  CHECK(target.ranges_read == std::vector{first + 1000});
}

TEST_CASE_METHOD(Mirrored, "every view shows the target's bytes, across pages too") {
  std::mt19937_64 random(1);
  for (int tick = 0; tick < 3000; ++tick) {
    const Address address = first + random() % (4 * kPage - kWord);
    const Address value = random();
    target.put(address, value);
    refresh();
    REQUIRE(get_word(mirror, address) == value);
  }
  CHECK_FALSE(get_word(mirror, first + 4 * kPage - 4));
  CHECK_FALSE(get_word(mirror, ~Address{0} - 3));
}

}  // namespace pystack::test
