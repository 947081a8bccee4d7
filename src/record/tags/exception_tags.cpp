// The tag `exception`: the class of what `sys.exception()` would give.
#include "python/inspect/callees.h"
#include "python/inspect/exceptions.h"
#include "python/inspect/inspector.h"
#include "record/tags/tag_reader.h"

namespace pystack {
namespace {

class ExceptionTags final : public TagReader {
 public:
  explicit ExceptionTags(const TagContext& context) : tags_(context.profile.tags), values_(context.values) {}

  void add_tags(std::span<Sample> samples) override {
    for (Sample& sample : samples) {
      const Subject& subject = sample.subject;
      if (sample.weight == Duration() || subject.thread == nullptr || subject.is_suspended) continue;
      const Address type = python::handled_exception_type(*subject.interpreter, *subject.thread);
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
  TagTable& tags_;
  TagValues& values_;
};

}  // namespace

std::unique_ptr<TagReader> exception_tags(const TagContext& context) {
  return context.options.optional_tags.contains(kExceptionTag) ? std::make_unique<ExceptionTags>(context) : nullptr;
}

}  // namespace pystack
