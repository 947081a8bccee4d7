#include "base/source_text.h"

#include "catch.h"
#include "target/target.h"

namespace pystack {

TEST_CASE("a file is read to its end or to the limit") {
  const File file(std::tmpfile());
  REQUIRE(file);
  const std::string content = std::string(70'000, 'a') + "end";
  REQUIRE(std::fwrite(content.data(), 1, content.size(), file.get()) == content.size());
  const std::size_t limit = GENERATE(0U, 5U, 65'536U, 70'002U, 70'003U, 200'000U);
  REQUIRE(std::fseek(file.get(), 0, SEEK_SET) == 0);
  CHECK(read_up_to(file.get(), limit) == content.substr(0, limit));
}

TEST_CASE("text is cut between code points") {
  CHECK(cut_to("größe", 5) == "größe");
  CHECK(cut_to("größe", 3) == "grö…");
}

}  // namespace pystack
