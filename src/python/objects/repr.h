#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/secrets.h"
#include "python/objects/objects.h"

namespace pystack::python {

// The value of each variable of a frame as text, much like its `repr`, though no code of the target runs. It is cut,
// with a mark, at `kMaxReprLength` bytes. What stands under a name such as `password` is masked, at any depth.
constexpr std::size_t kMaxReprLength = 400;
std::vector<std::string> reprs_of(const Objects& objects, std::span<const Objects::Attribute> variables,
                                  Secrets secrets);

}  // namespace pystack::python
