#include "record/tags/tag_reader.h"

// Declares the function that a file of this folder defines, and calls it. So that file needs no header.
#define ADD_READER(make)                                            \
  std::unique_ptr<TagReader> make(const PythonProcess&, TagTable&); \
  readers.push_back(make(process, tags))

namespace pystack {

TagReaders tag_readers(const PythonProcess& process, TagTable& tags) {
  TagReaders readers;
  ADD_READER(thread_tags);  // It must be first, because it starts the set.
  return readers;
}

}  // namespace pystack
