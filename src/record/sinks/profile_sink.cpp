#include "record/sinks/profile_sink.h"

namespace pystack {

void ProfileSink::begin_tick(const Tick& tick) {
  if (tick.hole != Duration()) profile_.timeline.add_hole(tick.from - tick.hole - origin_, tick.from - origin_);
  profile_.timeline.begin_tick(tick.from - origin_, tick.until - origin_);
  has_tick_ = true;
}

void ProfileSink::add(const Tick& /*tick*/, const PythonProcess& /*process*/, std::span<const Sample> samples) {
  for (const Sample& sample : samples) {
    if (sample.weight != Duration()) add(sample);
  }
}

void ProfileSink::add(const Sample& sample) {
  Recording& recording = profile_.recording;
  switch (sample.quality.python) {
    case python::Quality::Lost: ++recording.lost; break;
    case python::Quality::Broken: ++recording.broken; break;
    case python::Quality::Unfinished: ++recording.unfinished; break;
    case python::Quality::Whole: break;
  }
  if (sample.stack == kEmptyStack) return;
  recording.native_missed += sample.quality.lacks_native_frames ? 1 : 0;
  recording.native_broken += sample.quality.lacks_outer_native_frames ? 1 : 0;
  recording.native_scanned += sample.quality.has_scanned_native_frame ? 1 : 0;
  profile_.add({sample.tags, sample.stack}, {1, static_cast<Weight>(sample.weight.count())});
}

void ProfileSink::add_unsampled(const char* marker, TagSetId tags, Duration time) {
  StackTable& stacks = profile_.stacks;
  profile_.add({tags, stacks.push(kEmptyStack, stacks.intern_label(FrameKind::Marker, marker))},
               {0, static_cast<Weight>(time.count())});
}

}  // namespace pystack
