#pragma once

#include <memory>
#include <span>
#include <vector>

#include "record/call_book.h"
#include "record/options.h"
#include "record/sample.h"
#include "record/tags/tag_values.h"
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

  // Just before the stacks of a tick are read.
  virtual void before_read() {}

  // Adds this reader's tags to those of each sample. It gets those without a weight too.
  virtual void add_tags(std::span<Sample> samples) = 0;

  // For work that need not be done at every tick. If the process `has_slept` since the last tick, its samples have
  // kept their tags, and neither of the other two was called.
  virtual void after_tick(const Clock& /*clock*/, Instant /*now*/, bool /*has_slept*/) {}
};

// What the readers of one process work with. All of it outlives them.
struct TagContext {
  const PythonProcess& process;
  const RecorderOptions& options;
  Profile& profile;
  TagValues& values;
  CallBook& calls;
};

using TagReaders = std::vector<std::unique_ptr<TagReader>>;

// The readers that the options ask for, in the order of their tags.
TagReaders tag_readers(const TagContext& context);

// Has the interpreter's `Inspector` show the present memory, for a second read that is to confirm the first.
void read_again(python::Interpreter& interpreter);

// Where the variables of a thread's frames are read.
enum class From : std::uint8_t {
  Copy,    // At the instant of its stack. A brief call has ended by the time that its tags are read.
  Target,  // Now, which shows whether their objects are still alive.
};

// The Python frames of a task or a thread, outermost first. Those of a thread are put into `scratch`.
std::span<const python::LiveFrame> frames_of(const Subject& subject, std::vector<python::LiveFrame>& scratch,
                                             From from = From::Target);

}  // namespace pystack
