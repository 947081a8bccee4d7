#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/secrets.h"
#include "base/text_store.h"
#include "python/objects/objects.h"

namespace pystack::python {

struct Local {
  std::string_view name, value;
  Address object = 0;  // Null if `value` does not show it.
  bool is_argument = false;
};

// Writes the values of variables as text, much like their `repr`, though no code of the target runs. A value is cut,
// with a mark, at `kMaxLength` bytes. What stands under a name such as `password` is masked, at any depth.
//
// Like tasks refer to the same types, names and objects, so each of those is decoded once until `forget`.
class Reprs {
 public:
  static constexpr std::size_t kMaxLength = 400;

  // The texts that `of` returns are in `store`.
  Reprs(const Objects& objects, Secrets secrets, TextStore& store);
  Reprs(const Reprs&) = delete;
  Reprs& operator=(const Reprs&) = delete;
  ~Reprs();

  // `variables` are those of one frame.
  std::vector<Local> of(std::span<const Objects::Attribute> variables);

  // Call this when the objects that were read may have been freed.
  void forget();

 private:
  class Writer;
  std::unique_ptr<Writer> writer_;
};

}  // namespace pystack::python
