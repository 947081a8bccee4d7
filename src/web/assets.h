#pragma once

#include <string_view>

// The text of the files in this folder. CMakeLists.txt generates the definitions.
namespace pystack {

extern const std::string_view kFlameGraphScript;
extern const std::string_view kFlameGraphStyle;

extern const std::string_view kReportMarkup;
extern const std::string_view kReportStyle;
extern const std::string_view kReportScript;  // The modules of report/, joined into one script.

// The SHA-256 of kReportStyle and kReportScript in hexadecimal, for the page's Content-Security-Policy.
extern const std::string_view kReportStyleDigest;
extern const std::string_view kReportScriptDigest;

}  // namespace pystack
