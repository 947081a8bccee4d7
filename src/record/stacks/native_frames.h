#pragma once

#include "profile/profile.h"
#include "snapshot/native_names.h"

namespace pystack {

// The native frames of one recording. To name an address takes debug files, which are slow to read. So while the
// recording runs, its stacks hold a placeholder frame for each address.
class NativeFrames {
 public:
  explicit NativeFrames(const NativeOptions& options) : options_(options), catalog_(options.fetch_debug_file) {}

  [[nodiscard]] const NativeOptions& options() const { return options_; }
  [[nodiscard]] native::Catalog& catalog() { return catalog_; }

  // `stacks` must be the same table at each call.
  FrameId placeholder(NativePlace place, StackTable& stacks);

  // The same samples, with named frames in place of the placeholders.
  Profile named(const Profile& profile);

 private:
  const NativeOptions& options_;
  native::Catalog catalog_;
  IntegerMap<FrameId> placeholders_;
  IntegerMap<NativePlace> places_;  // By their placeholders.
};

}  // namespace pystack
