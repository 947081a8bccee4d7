#include "python/find_runtime.h"

#include "catch.h"
#include "fixtures/fake_target.h"
#include "python/layout/read_layout.h"

namespace pystack::test {
namespace {

// After an exec, reads go on, into the new program.
struct ExecutingTarget : FakeTarget {
  [[nodiscard]] bool was_replaced() const override { return true; }
};

}  // namespace

TEST_CASE("a Python whose symbols cannot all be read is not taken for an old one") {
  const auto readable = [](std::string_view name) { return name == "Py_GetVersion" || name == "PyCode_Type"; };
  CHECK_FALSE(python::name_other_python(readable));
}

TEST_CASE("nothing is concluded about a process that became another program during the search") {
  ExecutingTarget target;
  const Result<python::FoundRuntime> found = python::find_runtime(target);
  REQUIRE_FALSE(found);
  CHECK(found.error().message == "process 100 became another program while it was read. Try again.");
}

}  // namespace pystack::test
