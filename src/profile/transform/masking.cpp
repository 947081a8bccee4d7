#include "profile/transform/masking.h"

#include <algorithm>

#include "base/secrets.h"
#include "base/source_secrets.h"
#include "base/source_text.h"

namespace pystack {
namespace {

// Each run of consecutive lines is scanned separately, since a bracket or a string may end in an omitted line.
void mask_excerpt(Excerpt& excerpt) {
  for (auto first = excerpt.begin(), end = first; first != excerpt.end(); first = end) {
    std::string run;
    for (int number = first->first; end != excerpt.end() && end->first - 1 <= number; number = end++->first) {
      std::string_view line = end->second;
      run.append(take_source_line(line)) += '\n';
    }
    run = masked_source(run);
    std::string_view rest = run;
    std::for_each(first, end, [&](auto& line) { line.second = take_source_line(rest); });
  }
}

}  // namespace

void mask_secrets(Profile& profile) {
  profile.recording.subject = masked(profile.recording.subject);
  for (auto& [file, excerpt] : profile.sources) mask_excerpt(excerpt);
}

}  // namespace pystack
