#include "snapshot/source_lines.h"

#include "catch.h"

namespace pystack {

TEST_CASE("source lines are the same however the file was saved") {
  const std::string end = GENERATE("\n", "\r\n", "\r");
  const std::string start = GENERATE("", "\xEF\xBB\xBF");
  SourceLines::mapped_type lines{{1, ""}, {3, ""}, {4, ""}, {9, ""}};
  pick_lines(start + "first" + end + end + "\t  third " + end + std::string(200, 'x'), lines);
  CHECK(lines == SourceLines::mapped_type{{1, "first"}, {3, "third"}, {4, std::string(160, 'x') + "…"}, {9, ""}});
}

}  // namespace pystack
