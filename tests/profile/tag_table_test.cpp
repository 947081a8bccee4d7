#include "profile/tag_table.h"

#include "catch.h"

namespace pystack {

TEST_CASE("equal sets of tags have one id") {
  TagTable tags;
  const TagSetId set = tags.with(tags.with(kNoTags, "route", "/a"), "state", "io");
  CHECK(tags.with(tags.with(kNoTags, "route", "/a"), "state", "io") == set);
  CHECK(tags.with(tags.with(kNoTags, "route", "/b"), "state", "io") != set);
  CHECK(tags.with(kNoTags, "ab", "c") != tags.with(kNoTags, "a", "bc"));
  CHECK(tags.with(set, "job", "") == set);
  CHECK(tags.value_of(set, "route") == "/a");
  CHECK(tags.value_of(set, "job").empty());
}

TEST_CASE("a late value reaches the sets that extend its own, and no others") {
  TagTable tags;
  const TagId pending = tags.add_pending("thread");
  const TagSetId other = tags.with(kNoTags, tags.add_pending("thread"));
  const TagSetId longer = tags.with(tags.with(kNoTags, pending), "state", "io");
  CHECK(tags.tags_of(longer).size() == 1);
  tags.set_value(pending, "worker");
  CHECK(tags.value_of(longer, "thread") == "worker");
  CHECK(tags.tags_of(longer).size() == 2);
  CHECK(tags.value_of(other, "thread").empty());
}

}  // namespace pystack
