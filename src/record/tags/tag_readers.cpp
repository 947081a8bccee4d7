#include "python/inspect/inspector.h"
#include "record/tags/tag_reader.h"

// Declares the function that a file of this folder defines, and calls it. So that file needs no header. The function
// returns null if the options do not ask for its tag.
#define ADD_READER(make)                              \
  std::unique_ptr<TagReader> make(const TagContext&); \
  if (auto reader = make(context)) readers.push_back(std::move(reader))

namespace pystack {

TagReaders tag_readers(const TagContext& context) {
  TagReaders readers;
  ADD_READER(thread_tags);  // It must be first, because it starts the set.
  if (!context.options.reads_states) return readers;
  ADD_READER(state_tags);  // The others use what it finds.
  ADD_READER(holder_tags);
  ADD_READER(opcode_tags);
  ADD_READER(callee_tags);
  ADD_READER(exception_tags);
  ADD_READER(variable_tags);
  ADD_READER(call_tags);
  return readers;
}

void read_again(python::Interpreter& interpreter) {
  PageCache& memory = interpreter.inspector().variables.objects().memory();
  memory.load_viewed(memory.page_size());
}

std::span<const python::LiveFrame> frames_of(const Subject& subject, std::vector<python::LiveFrame>& scratch,
                                             From from) {
  if (subject.task != nullptr) return subject.task->frames;
  scratch.clear();
  if (subject.thread != nullptr && subject.thread->quality() != python::Quality::Lost)
    python::add_live_frames(subject.thread->chain().frames(), scratch,
                            from == From::Copy ? &subject.thread->copy() : nullptr);
  return scratch;
}

}  // namespace pystack
