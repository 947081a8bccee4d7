#include "record/recorder.h"

#include <algorithm>
#include <random>
#include <utility>

#include "profile/transform/idle_pools.h"
#include "python/layout/newer_version.h"
#include "record/memory/memory_sink.h"
#include "record/sinks/cpu_sink.h"

namespace pystack {
namespace {

using namespace std::chrono_literals;

// However low the rate, we look this often for processes that have ended, and for a Python while there is none.
constexpr Duration kCheckPeriod = 200ms;
constexpr Duration kWaitingPeriod = 1ms;

// A longer one counts as part of the tick's reading, in which `TickTimer` tells our own work from a hole.
constexpr Duration kLongestPreparation = 100ms;

// Smaller tables stay at a rotation, since after they are emptied every code object on a stack must be read again.
constexpr std::size_t kMostStacksKept = 1 << 15;
constexpr std::size_t kMostTagsKept = 1 << 13;  // Tags and their sets together.

double seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

Profile TakenProfile::named() && {
  return native_frames ? with_idle_pools_marked(native_frames->named(profile)) : std::move(profile);
}

Recorder::Recorder(ProcessTree& tree, Clock& clock, RecorderOptions options, Attach attach)
    : clock_(clock),
      options_(std::move(options)),
      attach_(std::move(attach)),
      follower_(tree, clock, options_.subprocesses, *this, profile_.recording) {
  follower_.overlook(options_.own_pid);
  if (options_.native) native_frames_ = std::make_shared<NativeFrames>(*options_.native);
  if (options_.mode == Mode::Cpu) mode_sink_ = std::make_unique<CpuSink>(clock, options_, profile_.tags, profile_sink_);
  if (options_.mode == Mode::Memory) {
    mode_sink_ =
        std::make_unique<MemorySink>(MemorySink::Context{tree, clock, options_, profile_, calls_, native_frames_});
  }
  sinks_ = {mode_sink_ ? mode_sink_.get() : &profile_sink_, &resident_sink_};
}

void Recorder::add_sink(SampleSink& sink) {
  sinks_.push_back(&sink);
  has_added_sinks_ = true;
}

Result<const Target*> Recorder::attach(Pid pid, bool is_new) {
  TRY_SET(std::unique_ptr<PythonProcess> process, attach_(pid, profile_.stacks));
  if (native_frames_) TRY(process->check_unwindable());
  if (const auto warning = python::warning_about(process->runtime().version())) version_warnings_.insert(*warning);
  const Target* target = &process->target();
  if (profile_.recording.subject.empty()) profile_.recording.subject = target->command_line(options_.secrets);
  if (!is_delayed_) {
    for (SampleSink* sink : sinks_) sink->begin(*process, is_new);
  }
  attached_[pid].process = std::move(process);
  has_attached_ = true;
  return target;
}

bool Recorder::detach(Pid pid) {
  for (SampleSink* sink : sinks_) sink->remove(*attached_.at(pid).process);
  return attached_.extract(pid).mapped().has_had_sample;
}

// It is made when it is first needed, and again after the tables were emptied.
ProcessSampler& Recorder::sampler_of(Attached& attached) {
  if (!attached.sampler) {
    // The native frames of memory are those of the page faults, and not of the ticks.
    NativeFrames* native_frames = options_.mode == Mode::Memory ? nullptr : native_frames_.get();
    const ProcessSampler::Context context{clock_, options_,      profile_,        tag_values_,
                                          calls_, native_frames, has_added_sinks_};
    attached.sampler = std::make_unique<ProcessSampler>(*attached.process, context);
  }
  return *attached.sampler;
}

// Makes the first reads of new processes, and returns the instant for the tick that was due at `now`. They were alive
// while we prepared, and may be gone by the next tick, so that time belongs to this one.
Instant Recorder::prepare_samplers(Instant now) {
  if (!has_attached_) return now;
  has_attached_ = false;
  for (auto& [pid, attached] : attached_) sampler_of(attached);
  const Instant later = clock_.now();
  return later - now < kLongestPreparation ? later : now;
}

Result<void> Recorder::follow_running(Pid pid) {
  TRY(follower_.follow_running(pid));
  // The slow first reads come before the recording's time starts.
  if (options_.subprocesses) follower_.look_for_pythons(clock_.now());
  prepare_samplers(clock_.now());
  begin();
  return {};
}

void Recorder::follow_launched(Pid pid, std::string subject) {
  profile_.recording.subject = std::move(subject);
  follower_.follow_launched(pid);
  begin();
}

void Recorder::begin() {
  const Instant now = clock_.now();
  start_ = reached_ = now + options_.delay.value_or(0s);
  end_ = options_.duration ? start_ + *options_.duration : Instant::max();
  next_check_ = now + kCheckPeriod;
  timer_.emplace(clock_, start_, end_, options_.rate, std::random_device()());
  begin_period(start_);
  if (start_ == now) end_delay();
}

void Recorder::end_delay() {
  is_delayed_ = false;
  follower_.begin_period();
  for (const auto& [pid, attached] : attached_) {
    for (SampleSink* sink : sinks_) sink->begin(*attached.process, false);
  }
}

void Recorder::begin_period(Instant origin) {
  Recording recording;
  recording.subject = profile_.recording.subject;
  recording.children_left_out = profile_.recording.children_left_out;
  recording.labels = options_.labels;
  recording.mode = options_.mode;
  recording.of_tasks = options_.tasks;
  recording.has_states = options_.reads_states && !recording.is_of_memory();
  if (recording.is_of_memory()) recording.amounts = Amounts{0, "bytes"};
  recording.rate = options_.rate;
  recording.start = std::chrono::system_clock::now() + (origin - clock_.now());
  profile_.recording = std::move(recording);
  profile_.clear_samples();
  if (options_.keep_timeline && profile_.recording.is_timed()) profile_.timeline.start(options_.rate);

  origin_ = origin;
  covered_ = {};
  counted_ = {};
  for (SampleSink* sink : sinks_) sink->begin_period(origin);
  calls_.begin_period(origin);
  follower_.begin_period();
}

void Recorder::count_hole(Duration length) {
  ++profile_.recording.holes;
  profile_.recording.hole_seconds += seconds(length);
}

void Recorder::tick(Instant now) {
  Recording& recording = profile_.recording;
  const auto [tick, missed] = timer_->take(now);
  ++recording.ticks;
  recording.missed_ticks += missed;
  covered_ += tick.weight();
  if (tick.hole != Duration()) count_hole(tick.hole);

  calls_.begin_tick(tick);
  for (SampleSink* sink : sinks_) sink->begin_tick(tick);
  for (auto next = attached_.begin(); next != attached_.end();) {
    auto& [pid, attached] = *next++;  // `let_go` erases this entry.
    const Read<std::span<const Sample>> samples = sampler_of(attached).sample(tick);
    if (!samples) {
      follower_.let_go(pid);
      continue;
    }
    if (!samples->empty()) counted_.try_emplace(static_cast<std::uint64_t>(pid));
    const auto has_stack = [](const Sample& sample) { return sample.stack != kEmptyStack; };
    attached.has_had_sample = attached.has_had_sample || std::any_of(samples->begin(), samples->end(), has_stack);
    for (SampleSink* sink : sinks_) sink->add(tick, *attached.process, *samples);
  }
  timer_->end_reading();
  if (options_.on_first_sample && !counted_.empty()) std::exchange(options_.on_first_sample, {})();
}

bool Recorder::run_until(Instant pause) {
  if (is_finished_) return false;  // The sinks have let go of the processes.
  Instant now = clock_.now();
  bool is_paused = false;
  while (!follower_.all_have_ended()) {
    const Instant next_look = follower_.is_waiting() ? now + kWaitingPeriod : next_check_;
    const bool go_on =
        clock_.sleep_until(std::min({is_delayed_ ? start_ : timer_->due(), next_look, next_check_, pause, end_}));
    now = clock_.now();
    if (!go_on || (now >= end_ && timer_->due() >= end_)) break;
    is_paused = now >= pause && timer_->due() >= pause;
    if (is_paused) break;

    follower_.look_for_pythons(now);
    if (is_delayed_ && now >= start_) end_delay();
    if (now >= timer_->due()) tick(prepare_samplers(now));
    if (now < next_check_) continue;
    next_check_ = now + kCheckPeriod;
    if (timer_->due() >= next_check_) follower_.notice_endings();
    follower_.note_gaps();
  }
  reached_ = std::clamp(now, start_, end_);
  Recording& recording = profile_.recording;
  recording.seconds = seconds(reached_ - origin_);
  recording.covered_seconds = seconds(covered_);
  recording.processes = counted_.size();
  if (!is_paused) finish();
  return is_paused;
}

void Recorder::finish() {
  is_finished_ = true;
  if (!is_delayed_) follower_.take_last_look();
  for (const auto& [pid, attached] : attached_) {
    for (SampleSink* sink : sinks_) sink->remove(*attached.process);
  }
  flush();
  Recording& recording = profile_.recording;
  recording.missed_ticks += timer_->left_before(reached_);
  if (const Instant from = timer_->accounted_until(); timer_->hole_before(reached_) != Duration()) {
    count_hole(reached_ - from);
    profile_.timeline.add_hole(from - origin_, reached_ - origin_);
  }
}

void Recorder::flush() {
  for (SampleSink* sink : sinks_) sink->flush();
  profile_sink_.flush();
  follower_.note_gaps();
  profile_.recording.warnings.insert(version_warnings_.begin(), version_warnings_.end());
}

bool Recorder::has_samples() {
  if (profile_.empty()) flush();
  return !profile_.empty();
}

TakenProfile Recorder::copy_with_open_calls() {
  TakenProfile copy{profile_, native_frames_};
  if (copy.profile.recording.is_timed()) calls_.add_open_calls(copy.profile);
  return copy;
}

Profile Recorder::copy_so_far() {
  flush();
  return copy_with_open_calls().named();
}

// The readers of each process hold ids of the tables, and start afresh. The process stays attached.
TakenProfile Recorder::take_with_tables() {
  for (auto& [pid, attached] : attached_) {
    attached.sampler.reset();
    attached.process->forget_stacks();
  }
  TakenProfile taken{std::exchange(profile_, {}), std::move(native_frames_)};
  if (!taken.profile.recording.is_timed()) taken.profile.calls = {};
  profile_.recording = taken.profile.recording;
  tag_values_.forget();
  calls_.forget_all();
  native_frames_ = options_.native ? std::make_shared<NativeFrames>(*options_.native) : nullptr;
  for (SampleSink* sink : sinks_) sink->change_tables(taken.profile.stacks, profile_.stacks);
  return taken;
}

TakenProfile Recorder::end_period() {
  flush();
  // The tick that is due belongs to the next period, and so does the time that it will stand for.
  const Instant boundary = std::clamp(timer_->accounted_until(), origin_, reached_);
  profile_.recording.seconds = seconds(boundary - origin_);
  // Native frames are named from the tables that the unwinder fills, so those must leave with the profile.
  const bool keeps_tables = !native_frames_ && profile_.stacks.stack_count() <= kMostStacksKept &&
                            profile_.tags.set_count() + profile_.tags.tag_count() <= kMostTagsKept;
  TakenProfile taken = keeps_tables ? copy_with_open_calls() : take_with_tables();
  begin_period(boundary);
  return taken;
}

TakenProfile Recorder::take() {
  flush();
  TakenProfile taken = take_with_tables();
  while (!attached_.empty()) follower_.let_go(attached_.begin()->first);
  return taken;
}

}  // namespace pystack
