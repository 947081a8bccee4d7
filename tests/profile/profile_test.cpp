#include "catch.h"
#include "fixtures/profiles.h"
#include "profile/function_totals.h"
#include "profile/transform/regroup.h"

namespace pystack::test {

TEST_CASE("recursion counts once in a function's total") {
  Profile profile;
  add_samples(profile, {kNoTags, stack_of(profile, {{"main", 2}, {"fib", 5}, {"fib", 5}, {"fib", 4}})}, 7);
  add_samples(profile, {kNoTags, stack_of(profile, {{"main", 3}, {"fib", 5}, {"log", 9}})}, 2);
  add_samples(profile, {kNoTags, stack_of(profile, {{"main", 3}})}, 1);
  stack_of(profile, {{"main", 4}, {"never sampled", 1}});

  std::string rows;
  for (const FunctionTotal& total : function_totals(profile)) {
    rows += profile.stacks.function(total.function).name + ' ' + std::to_string(total.own.samples) + '/' +
            std::to_string(total.total.samples) + ' ';
  }
  CHECK(rows == "fib 7/9 log 2/2 main 1/10 ");
}

TEST_CASE("regrouping") {
  Profile profile;
  add_samples(profile, {tags_for(profile.tags, {10, 11, "worker"}), stack_of(profile, {{"main", 2}, {"work", 5}})}, 3);

  SECTION("by function merges lines") {
    add_samples(profile, {kNoTags, stack_of(profile, {{"main", 3}, {"work", 6}})}, 4);
    CHECK(collapsed(regroup(profile, {.by_function = true})) == "main (app.py:1);work (app.py:1) 7\n");
  }
  SECTION("by thread roots each stack") {
    CHECK(collapsed(regroup(profile, {.by_thread = true})) == "worker (thread 11);main (app.py:2);work (app.py:5) 3\n");
  }
  SECTION("with several processes, in its process too") {
    add_samples(profile, {tags_for(profile.tags, {20, 20}), stack_of(profile, {{"main", 2}})}, 1);
    const std::string lines = collapsed(regroup(profile, {.by_thread = true}));
    CHECK(lines.find("process 10;worker (thread 11);main (app.py:2);work (app.py:5) 3\n") != std::string::npos);
    CHECK(lines.find("process 20;thread 20;main (app.py:2) 1\n") != std::string::npos);
  }
}

}  // namespace pystack::test
