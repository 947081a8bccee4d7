#include <filesystem>
#include <fstream>
#include <iterator>

#include "catch.h"
#include "fuzz/targets.h"

namespace pystack::fuzz {

TEST_CASE("the inputs on which a fuzzer found a fault do no harm") {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(PYSTACK_FAULTS)) {
    if (!entry.is_regular_file()) continue;
    INFO(entry.path());
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    CHECK_NOTHROW(kPlainTargets.at(entry.path().parent_path().filename().string())(std::as_bytes(std::span(bytes))));
    ++count;
  }
  CHECK(count > 0);
}

}  // namespace pystack::fuzz
