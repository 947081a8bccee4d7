#pragma once

#include "cli/commands/session.h"

namespace pystack::cli {

// Sets which tags the recorder reads, from `--tag` and from the flags that use tags. The outputs may ask for more.
Result<void> choose_tags(SessionOptions& options);

}  // namespace pystack::cli
