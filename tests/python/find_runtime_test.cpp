#include "python/runtime/find_runtime.h"

#include "catch.h"
#include "fixtures/fake_python.h"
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

TEST_CASE("a runtime is live though its newest thread ends while we look") {
  FakePython fake;
  const Address lasting = fake.add_thread().state;
  const Address brief = fake.add_thread().state;
  const Address runtime = fake.target.allocate(kPage);
  fake.target.put(runtime, fake.layout.runtime.interpreters, fake.interpreter);
  fake.target.put(lasting, fake.layout.thread.interpreter, fake.interpreter);
  fake.target.put(brief, fake.layout.thread.interpreter, 0);
  const bool leaves_the_list = GENERATE(true, false);
  fake.target.before_range = [&](const ReadRequest& request) {
    if (leaves_the_list && request.address == brief / kPage * kPage)
      fake.target.put(fake.interpreter, fake.layout.interpreter.threads, lasting);
  };
  PageCache memory(fake.target);
  CHECK(python::is_live(memory, {runtime, fake.layout}) == leaves_the_list);
}

TEST_CASE("nothing is concluded about a process that became another program during the search") {
  ExecutingTarget target;
  const Result<python::FoundRuntime> found = python::find_runtime(target);
  REQUIRE_FALSE(found);
  CHECK(found.error().message == "process 100 became another program while it was read. Try again.");
}

}  // namespace pystack::test
