#include "python/objects/secrets.h"

#include <random>

#include "catch.h"

namespace pystack::python {

TEST_CASE("names of secrets are known in any spelling") {
  for (const char* name : {"password", "DB_PASSWD", "dbPass", "authHeader", "X-Api-Key", "--token", "pw"})
    CHECK(names_secret(name));
  for (const char* name : {"passenger", "author", "key", "compass", ""}) CHECK_FALSE(names_secret(name));
}

TEST_CASE("secrets inside a text are masked") {
  CHECK(masked("postgres://app:ab/c@d+@db/shop") == "postgres://app:<masked>@db/shop");
  CHECK(masked("host=db password=x1 user=ann") == "host=db password=<masked> user=ann");
  CHECK(masked("https://h:8/p?access_token=x1&page=2") == "https://h:8/p?access_token=<masked>&page=2");
  CHECK(masked("Authorization: Bearer x1\r\nHost: h") == "Authorization: <masked>\r\nHost: h");
  CHECK(masked(R"({"token": "x 1", "n": 2})") == R"({"token": "<masked>", "n": 2})");
}

TEST_CASE("text that names no secret stays as it is") {
  std::mt19937 random(GENERATE(range(0U, 200U)));
  constexpr std::string_view kPieces = "ab:=/ \"'&\n";
  std::string text;
  while (random() % 24 != 0) text += kPieces[random() % kPieces.size()];
  CHECK(masked(text) == text);
  CHECK(masked(text + " pw=x1").find("x1") == std::string::npos);
}

}  // namespace pystack::python
