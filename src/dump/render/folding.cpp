#include "dump/render/folding.h"

#include <algorithm>

#include "base/source_path.h"
#include "dump/diagnosis/phrases.h"

namespace pystack {

std::string_view library_of(std::string_view file) {
  constexpr std::string_view kFrozen = "<frozen ";
  file = file.starts_with(kFrozen) ? file.substr(kFrozen.size()) : import_path(file);
  return file.substr(0, file.find_first_of("/\\.>"));
}

std::vector<bool> folded_frames(const Frames& frames) {
  constexpr std::ptrdiff_t kFewestFolded = 2;
  // If the program is itself an installed package, the frames of that package are not folded.
  const DumpedFrame* relevant = most_relevant_frame(frames);
  const std::string_view own_package =
      relevant != nullptr && is_in_package(relevant->file) ? library_of(relevant->file) : "";
  const auto is_python = [](const DumpedFrame& frame) { return frame.kind == FrameKind::Python; };
  const auto is_foldable = [&](const DumpedFrame& frame) {
    return is_python(frame) &&
           (is_in_standard_library(frame.file) || (is_in_package(frame.file) && library_of(frame.file) != own_package));
  };
  std::vector<bool> folded(frames.size());
  for (auto last = frames.begin(); last != frames.end();) {
    const auto first = std::find_if(last, frames.end(), is_foldable);
    last = std::find_if_not(first, frames.end(), is_foldable);
    // At the top of the stack, keep two library frames unfolded: the one that the program called, and the innermost.
    const bool is_top = last != first && std::none_of(last, frames.end(), is_python);
    const auto begin = is_top && first != frames.begin() ? first + 1 : first;
    const auto end = is_top ? std::max(begin, last - 1) : last;
    if (end - begin >= kFewestFolded) std::fill_n(folded.begin() + (begin - frames.begin()), end - begin, true);
  }
  return folded;
}

}  // namespace pystack
