#pragma once

#include <string_view>

// The files of this folder. The build defines them: see CMakeLists.txt.
namespace pystack {

extern const std::string_view kFlameGraphScript;
extern const std::string_view kFlameGraphStyle;

extern const std::string_view kReportMarkup;
extern const std::string_view kReportStyle;
extern const std::string_view kReportScript;  // All the modules of report/, as one.

// The SHA-256 of the last two, in hexadecimal.
extern const std::string_view kReportStyleDigest;
extern const std::string_view kReportScriptDigest;

}  // namespace pystack
