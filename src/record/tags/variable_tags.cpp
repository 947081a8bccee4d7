// The user's own tags, from a variable on the stack or from a `ContextVar`.
#include <algorithm>

#include "profile/transform/patterns.h"
#include "python/inspect/context_variables.h"
#include "python/inspect/inspector.h"
#include "python/objects/repr.h"
#include "record/tags/stack_test.h"
#include "record/tags/tag_reader.h"

namespace pystack {
namespace {

// A secret must be masked whole, before the text is cut.
constexpr std::size_t kMaxReadLength = 4096;
constexpr int kMaxAwaiters = 64;

bool has_secret_name(const VariableTag& tag) {
  // A part of a secret is a secret too.
  for (std::string_view rest = tag.path; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find('.'));
    if (names_secret(name)) return true;
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
  }
  return names_secret(tag.key);
}

class VariableTags final : public TagReader {
 public:
  explicit VariableTags(const TagContext& context) : context_(context) {
    for (const VariableTag& tag : context.options.variable_tags) {
      const auto is_its_function = [&tag](const Function& function) { return names_function(tag.function, function); };
      const bool is_masked = context.options.secrets == Secrets::Masked && has_secret_name(tag);
      sources_.push_back({tag, is_masked, {context.profile.stacks, is_its_function}, {}});
    }
  }

  void add_tags(std::span<Sample> samples) override {
    ++tick_;
    for (Source& source : sources_) {
      if (source.last.size() > 2 * samples.size() + 64) source.last.clear();
      for (Sample& sample : samples) {
        if (sample.weight == Duration() || sample.subject.interpreter == nullptr) continue;
        if (!source.tag.function.empty() && !source.test.passes_stack(sample.stack)) continue;
        Last& last = source.last[static_cast<std::uint64_t>(sample.subject.tid)];
        if (!sample.is_unchanged || last.tick + 1 != tick_ || sample.subject.task != nullptr)
          last.tag = read(source, sample.subject);
        last.tick = tick_;
        if (last.tag) sample.tags = context_.profile.tags.with(sample.tags, *last.tag);
      }
    }
  }

 private:
  struct Last {
    std::uint64_t tick = 0;
    std::optional<TagId> tag;
  };

  struct Source {
    const VariableTag& tag;
    bool is_masked;
    StackTest test;
    IntegerMap<Last> last;  // By the thread's id.
  };

  // Each `set` replaces a context's mapping and frees the old one. So for a thread, this gives nullopt unless the
  // mapping is still the one that it had at the instant of its stack.
  static std::optional<Address> context_value(const Subject& subject, const std::string& name) {
    python::Inspector& inspector = subject.interpreter->inspector();
    const python::Objects& objects = inspector.variables.objects();
    Address context = 0;
    if (subject.is_suspended) {
      const auto task = inspector.futures.read(subject.task->address);
      if (task && task->is_task) context = inspector.futures.context_of(subject.task->address, *task);
    } else if (subject.thread != nullptr) {
      context = subject.thread->copied_word(subject.thread->address() + objects.layout().thread.context.offset);
    }
    if (context == 0) return 0;
    const Address slot = python::mapping_slot_of(objects.layout(), context);
    if (!subject.is_suspended && subject.thread->copied_word(slot) != objects.word(slot)) return std::nullopt;
    return python::context_variable(objects, objects.word(slot), name);
  }

  // The innermost frame of the function that has it. Nullopt if that frame has gone to another function meanwhile.
  std::optional<Address> variable_in(Source& source, Subject subject, From from) {
    const python::Variables& variables = subject.interpreter->inspector().variables;
    for (int awaiters = 0; awaiters < kMaxAwaiters; ++awaiters, subject.task = subject.task->awaiter) {
      const std::span<const python::LiveFrame> frames = frames_of(subject, frames_, from);
      for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
        if (!source.test.passes_function(subject.interpreter->codes().function_of(*frame->code))) continue;
        if (!variables.has_same_code(*frame)) return std::nullopt;
        if (const Address value = variables.find(*frame, source.tag.path)) return value;
      }
      if (subject.task == nullptr || subject.task->awaiter == nullptr) break;
    }
    return 0;
  }

  // Masked. Empty if there is no value, and nullopt if it could not be read.
  std::optional<std::string> text_of(Source& source, const Subject& subject, From from) {
    const python::Objects& objects = subject.interpreter->inspector().variables.objects();
    const std::optional<Address> value =
        source.tag.function.empty() ? context_value(subject, source.tag.path) : variable_in(source, subject, from);
    if (!value) return std::nullopt;
    if (*value == 0) return "";
    if (source.is_masked) return std::string(kMask);
    if (Read<std::string> text = objects.string(*value, kMaxReadLength))
      return context_.options.secrets == Secrets::Masked ? masked(*text) : *text;
    TextStore store;
    const python::Objects::Attribute variable{source.tag.key, *value};
    return std::string(python::Reprs(objects, context_.options.secrets, store).of({&variable, 1}).at(0).value);
  }

  std::optional<TagId> read(Source& source, const Subject& subject) {
    std::optional<std::string> text = text_of(source, subject, From::Copy);
    const auto is_confirmed = [&] {
      read_again(*subject.interpreter);
      return text_of(source, subject, From::Target) == text;
    };
    // A context's next mapping may take the addresses of the last, so even a known value needs two reads.
    if (source.tag.function.empty() && text && !is_confirmed()) text.reset();
    if (text == "") return std::nullopt;
    const std::optional<TagId> tag =
        text ? context_.values.tag_for(source.tag.key, *text, TagValues::kMaxOfUsersKey, is_confirmed) : std::nullopt;
    return tag ? *tag : context_.profile.tags.intern(source.tag.key, TagValues::kNotRead);
  }

  TagContext context_;
  std::vector<Source> sources_;
  std::uint64_t tick_ = 1;
  std::vector<python::LiveFrame> frames_;
};

}  // namespace

std::unique_ptr<TagReader> variable_tags(const TagContext& context) {
  return context.options.variable_tags.empty() ? nullptr : std::make_unique<VariableTags>(context);
}

}  // namespace pystack
