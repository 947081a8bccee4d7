// Linked with `--wrap` into a second program, which then meets the newest CPython as a release that it does not know.
#include "python/layout/schema.h"

using Schemas = std::span<const pystack::python::Schema>;

Schemas all_schemas() asm("__real__ZN7pystack6python7schemasEv");
// NOLINTNEXTLINE(misc-use-internal-linkage): the linker calls it by this name.
Schemas older_schemas() asm("__wrap__ZN7pystack6python7schemasEv");

Schemas older_schemas() { return all_schemas().first(all_schemas().size() - 1); }
