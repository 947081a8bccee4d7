// The tag `exception`: the class of what `sys.exception()` would give.
#include "python/inspect/callees.h"
#include "python/inspect/inspector.h"
#include "record/tags/tag_reader.h"

namespace pystack {
namespace {

constexpr int kMaxItems = 256;

class ExceptionTags final : public TagReader {
 public:
  explicit ExceptionTags(const TagContext& context) : tags_(context.profile.tags), values_(context.values) {}

  void add_tags(std::span<Sample> samples) override {
    for (Sample& sample : samples) {
      const Subject& subject = sample.subject;
      if (sample.weight == Duration() || subject.thread == nullptr || subject.is_suspended) continue;
      const Address type = handled_type(subject);
      if (type == 0) continue;
      const python::Objects& objects = subject.interpreter->inspector().variables.objects();
      const std::string name = python::bare_type_name(objects, type);
      const std::optional<TagId> tag = values_.tag_for(kExceptionTag, name, TagValues::kMaxOfOwnKey, [&] {
        read_again(*subject.interpreter);
        return objects.is_of(type, python::Objects::Type) && python::bare_type_name(objects, type) == name;
      });
      sample.tags = tags_.with(sample.tags, tag ? *tag : tags_.intern(kExceptionTag, TagValues::kNotRead));
    }
  }

 private:
  // `exc_info` is a list with an item for each running generator, and one for the thread. A brief handler has ended by
  // now, so the list is taken from the copy that has the stack. A freed exception mostly keeps its type.
  static Address handled_type(const Subject& subject) {
    const python::Thread& thread = *subject.thread;
    const python::Layout& layout = subject.interpreter->objects().layout();
    Address item = thread.copied_word(thread.address() + layout.thread.exceptions.offset);
    for (int count = 0; item != 0 && count < kMaxItems; ++count) {
      if (const Address value = thread.copied_word(item + layout.exception.value.offset)) {
        const python::Objects& objects = subject.interpreter->inspector().variables.objects();
        if (objects.is_of(value, python::Objects::Exception)) return objects.type_of(value);
      }
      item = thread.copied_word(item + layout.exception.previous.offset);
    }
    return 0;
  }

  TagTable& tags_;
  TagValues& values_;
};

}  // namespace

std::unique_ptr<TagReader> exception_tags(const TagContext& context) {
  return context.options.optional_tags.contains(kExceptionTag) ? std::make_unique<ExceptionTags>(context) : nullptr;
}

}  // namespace pystack
