#pragma once

#include <memory>
#include <vector>

#include "record/sample.h"
#include "snapshot/python_process.h"

namespace pystack {

// Reads one kind of tag from one process. Whatever it adds reaches pprof as a label, and the page as a filter.
//
// To add a tag, write a file in this folder that defines a function like `thread_tags`, and list that function in
// tag_readers.cpp.
class TagReader {
 public:
  TagReader() = default;
  TagReader(const TagReader&) = delete;
  TagReader& operator=(const TagReader&) = delete;
  virtual ~TagReader() = default;

  // Returns `sample.tags` with this reader's tags added. It is called for each sample, and must not allocate once it
  // has seen a value.
  virtual TagSetId add_tags(const Sample& sample) = 0;

  // For work that need not be done at every tick. If the process `has_slept` since the last tick, its samples have
  // kept their tags, and `add_tags` was not called.
  virtual void after_tick(const Clock& /*clock*/, Instant /*now*/, bool /*has_slept*/) {}
};

using TagReaders = std::vector<std::unique_ptr<TagReader>>;

// One reader of each kind, in the order of their tags.
TagReaders tag_readers(const PythonProcess& process, TagTable& tags);

}  // namespace pystack
