// The tags `opcode` and `callee`: what the innermost frame does within its line.
#include <algorithm>

#include "python/inspect/bytecode.h"
#include "python/inspect/callees.h"
#include "python/inspect/inspector.h"
#include "record/tags/tag_reader.h"

namespace pystack {
namespace {

std::optional<python::LiveFrame> innermost_frame(const Sample& sample) {
  const Subject& subject = sample.subject;
  if (sample.weight == Duration() || sample.stack == kEmptyStack || subject.interpreter == nullptr) return std::nullopt;
  if (subject.task != nullptr)
    return subject.task->frames.empty() ? std::nullopt : std::optional(subject.task->frames.back());
  const std::vector<python::ChainedFrame>& chain = subject.thread->chain().frames();
  const auto frame = std::find_if(chain.rbegin(), chain.rend(), [](const auto& next) { return next.shown; });
  if (frame == chain.rend()) return std::nullopt;
  return python::LiveFrame{frame->address, frame->code, frame->unit, frame->words.instruction};
}

class OpcodeTags final : public TagReader {
 public:
  explicit OpcodeTags(TagTable& tags) : tags_(tags) {}

  void add_tags(std::span<Sample> samples) override {
    for (Sample& sample : samples) {
      const std::optional<python::LiveFrame> frame = innermost_frame(sample);
      if (!frame) continue;
      const python::Variables& variables = sample.subject.interpreter->inspector().variables;
      const std::string_view name = python::bytecode_of(variables, *frame->code).at(frame->unit).name;
      sample.tags = tags_.with(sample.tags, kOpcodeTag, name.empty() ? TagValues::kNotRead : name);
    }
  }

 private:
  TagTable& tags_;
};

class CalleeTags final : public TagReader {
 public:
  explicit CalleeTags(const TagContext& context) : tags_(context.profile.tags), values_(context.values) {}

  void add_tags(std::span<Sample> samples) override {
    for (Sample& sample : samples) {
      const std::optional<python::LiveFrame> frame = innermost_frame(sample);
      if (!frame) continue;
      python::Interpreter& interpreter = *sample.subject.interpreter;
      Site& site = sites_[pair_key(interpreter.codes().function_of(*frame->code), frame->unit)];
      // A call may end before it can be read. Then it is taken to be the only one that was ever read at that place.
      const bool is_known = site.is_read && !site.varies;
      if ((!is_known || !sample.is_unchanged) && !read(interpreter, *frame, site) && !is_known) {
        sample.tags = tags_.with(sample.tags, kCalleeTag, TagValues::kNotRead);
      } else if (site.callee) {
        sample.tags = tags_.with(sample.tags, *site.callee);
      }
    }
  }

 private:
  // One instruction.
  struct Site {
    std::optional<TagId> callee;  // At the last read.
    bool is_read = false;
    bool varies = false;
  };

  bool read(python::Interpreter& interpreter, const python::LiveFrame& frame, Site& site) {
    const python::Variables& variables = interpreter.inspector().variables;
    const std::optional<std::string> name = python::callee_of(variables, frame);
    if (!name) return false;
    std::optional<TagId> callee;
    if (!name->empty()) {
      callee = values_.tag_for(kCalleeTag, *name, TagValues::kMaxOfOwnKey, [&] {
        read_again(interpreter);
        return python::callee_of(variables, frame) == name;
      });
      if (!callee) return false;
    }
    site = {callee, true, site.varies || (site.is_read && site.callee != callee)};
    return true;
  }

  TagTable& tags_;
  TagValues& values_;
  IntegerMap<Site> sites_;  // By function and unit.
};

}  // namespace

std::unique_ptr<TagReader> opcode_tags(const TagContext& context) {
  return context.options.optional_tags.contains(kOpcodeTag) ? std::make_unique<OpcodeTags>(context.profile.tags)
                                                            : nullptr;
}

std::unique_ptr<TagReader> callee_tags(const TagContext& context) {
  return context.options.optional_tags.contains(kCalleeTag) ? std::make_unique<CalleeTags>(context) : nullptr;
}

}  // namespace pystack
