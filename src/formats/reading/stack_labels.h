#pragma once

#include <optional>
#include <span>
#include <vector>

#include "formats/collapsed/frame.h"
#include "formats/reading/builder.h"

namespace pystack::input {

// Formats with no field for processes, threads and tasks write them as frames: `P42`, `thread 43`, `task`. We call such
// frames labels. A function may have the same name, so only the rest of the stack tells the two apart.
class StackLabels {
 public:
  struct Entry {
    FrameId frame = 0;
    std::uint32_t label = kLocated;  // `kLocated`, `kBare`, or higher for a frame that may be a label.

    [[nodiscard]] bool may_be_label() const { return label > kBare; }
    [[nodiscard]] bool is_located() const { return label == kLocated; }
  };

  explicit StackLabels(Builder& builder) : builder_(builder) {}

  // The text from which `frame` was parsed must outlive this object.
  Entry add(CollapsedFrame frame);

  // Fills `frames`, and returns the thread that the stack names. Both stacks are outermost first.
  TagSetId resolve(std::span<const Entry> stack, std::vector<FrameId>& frames);

 private:
  static constexpr std::uint32_t kLocated = 0;
  static constexpr std::uint32_t kBare = 1;

  // A frame that may be a label or a function. Each interpretation is interned on first use, so that the profile gets
  // no unused frames.
  struct Label {
    CollapsedFrame parsed;
    std::optional<FrameId> as_group{};
    std::optional<FrameId> as_function{};
  };

  FrameId frame_of(Label& label, bool is_group);

  Builder& builder_;
  std::vector<Label> labels_{kBare + 1};
};

}  // namespace pystack::input
