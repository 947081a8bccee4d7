#include "python/inspect/exceptions.h"

#include "python/inspect/inspector.h"

namespace pystack::python {

// `exc_info` is a list with an item for each running generator, and one for the thread. A brief handler has ended by
// now, so the list is taken from the copy that has the stack. A freed exception mostly keeps its type.
Address handled_exception_type(Interpreter& interpreter, const Thread& thread) {
  constexpr int kMaxItems = 256;
  const Layout& layout = interpreter.objects().layout();
  Address item = thread.copied_word(thread.address() + layout.thread.exceptions.offset);
  for (int count = 0; item != 0 && count < kMaxItems; ++count) {
    if (const Address value = thread.copied_word(item + layout.exception.value.offset)) {
      const Objects& objects = interpreter.inspector().variables.objects();
      if (objects.is_of(value, Objects::Exception)) return objects.type_of(value);
    }
    item = thread.copied_word(item + layout.exception.previous.offset);
  }
  return 0;
}

}  // namespace pystack::python
