#pragma once

#include <string>
#include <string_view>
#include <vector>

// py-spy 0.4's command line, translated onto our own recording, view and dump. docs/guides/py-spy.md lists what
// differs.
namespace pystack::cli::py_spy {

constexpr std::string_view kName = "py-spy";

// `arguments` are those after the name. `program` is what followed `--`. Returns the exit status.
int run(std::vector<std::string> arguments, const std::vector<std::string>& program, const std::string& our_version);

}  // namespace pystack::cli::py_spy
