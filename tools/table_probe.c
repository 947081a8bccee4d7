// Compiled against one CPython's headers by generate_schemas.py. Prints the entries of its `_Py_DebugOffsets`, with
// zeros for the cookie and the version.
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <stddef.h>

#include "pycore_debug_offsets.h"
#include "pycore_interpframe.h"
#include "pycore_runtime.h"
#include "pycore_tstate.h"

int main(void) {
  const _Py_DebugOffsets table = _Py_DebugOffsets_INIT("");
  for (size_t index = 0; index < sizeof table / sizeof(uint64_t); ++index) {
    printf("%llu ", index < 2 ? 0 : (unsigned long long)((const uint64_t*)&table)[index]);
  }
}
