#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_writer.h"
#include "profile/profile.h"

namespace pystack {

// What web/report/main.js needs besides the samples.
struct HtmlPage {
  std::string_view data_id;  // The id of the element that holds the samples.
  std::string subject;
  std::vector<std::string> facts;
  std::vector<std::string> losses;
  JsonMembers more_json;  // Extra members of the `About` object in web/report/main.js.
};

// Text from the target enters the file only as base64, or as JSON in which `<` is escaped, so it cannot become markup.
void write_html_page(const Profile& profile, const HtmlPage& page, std::ostream& out);

}  // namespace pystack
