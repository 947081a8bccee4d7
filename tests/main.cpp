#define CATCH_CONFIG_RUNNER
#include "catch.h"

// NOLINTNEXTLINE(bugprone-exception-escape): to end is the right outcome if Catch2 itself fails.
int main(int count, char** arguments) { return Catch::Session().run(count, arguments); }
