#include "python/layout/schema.h"

namespace pystack::python {

bool fit_to_system(unsigned /*minor_number*/, Layout& /*layout*/, DebugOffsets& /*table*/) { return true; }

}  // namespace pystack::python
