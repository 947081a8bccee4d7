#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/reading/amounts.h"
#include "formats/reading/builder.h"
#include "formats/reading/number.h"
#include "formats/reading/readers.h"
#include "formats/reading/recording_field.h"
#include "formats/reading/refusal.h"
#include "formats/reading/stack_labels.h"
#include "formats/reading/words.h"
#include "formats/speedscope/document.h"
#include "profile/threads.h"

namespace pystack::input {
namespace {

using Part = SpeedscopeFile::Profile;
using Text = std::string_view;

constexpr std::size_t kNowhere = Text::npos;
constexpr int kNanosecondDecimals = 9;

// What the weights of one profile in the file measure. Only profiles of the same quantity can be summed. Earlier
// enumerators are preferred.
enum class Quantity : std::uint8_t { WallTime, CpuTime, Time, Count, Bytes, FreedBytes };

// Austin's converter names each profile for what it holds: `Wall time profile for 42:0:43`.
constexpr Text kAustinInfix = " profile for ";

[[noreturn]] void refuse(std::size_t index, const std::string& fault) {
  throw Refusal(fmt::format("`profiles[{}]` {}. Mend it, or export it again.", index, fault));
}

Quantity quantity_of(const Part& part, std::size_t index) {
  if (part.unit == "none") return Quantity::Count;
  if (part.unit == "bytes")
    return part.name.starts_with("Memory deallocation") ? Quantity::FreedBytes : Quantity::Bytes;
  if (!decimals_of_time_unit(part.unit)) {
    refuse(index, fmt::format("has the `unit` {}, which speedscope's format lacks", quoted_end(part.unit)));
  }
  const Mode mode = contains(part.name, kAustinInfix) ? mode_stated_in(part.name) : Mode::Unstated;
  return mode == Mode::Wall ? Quantity::WallTime : mode == Mode::Cpu ? Quantity::CpuTime : Quantity::Time;
}

// Text that went through a web page or an editor may have no-break spaces.
std::string with_plain_spaces(Text text) {
  constexpr Text kNoBreakSpace = "\xC2\xA0";
  std::string plain;
  for (std::size_t at = 0; (at = text.find(kNoBreakSpace)) != kNowhere; text.remove_prefix(at + kNoBreakSpace.size())) {
    plain.append(text.substr(0, at)) += ' ';
  }
  return plain.append(text);
}

Pid id_in(Text text) { return std::max<Pid>(number_in<Pid>(text).value_or(0), 0); }

ProfiledThread thread_named(Text name) {
  if (const std::size_t infix = name.find(kAustinInfix); infix != kNowhere && contains(name, ":")) {
    const Text ids = name.substr(infix + kAustinInfix.size());
    const Text thread = ids.substr(ids.rfind(':') + 1);
    return {id_in(ids.substr(0, ids.find(':'))), id_in(thread), std::string(id_in(thread) != 0 ? Text() : thread)};
  }
  // py-spy: `Process 42 Thread 43 "worker"`, the process only with --subprocesses. The id may be an address.
  Pid pid = 0;
  if (const std::size_t end = name.find(" Thread "); name.starts_with("Process ") && end != kNowhere && end > 8) {
    pid = id_in(name.substr(8, end - 8));
    name.remove_prefix(end + 1);
  }
  if (const std::size_t quote = name.find(" \"");
      name.starts_with("Thread ") && quote != kNowhere && quote > 7 && quote + 2 < name.size() && name.ends_with('"')) {
    const Text id = name.substr(7, quote - 7);
    const Text quoted = name.substr(quote + 2, name.size() - quote - 3);
    return {pid, id_in(id), std::string(quoted.empty() && id_in(id) == 0 ? id : quoted)};
  }
  // Ours: `worker (thread 43) of process 42`.
  constexpr Text kOfProcess = " of process ";
  if (const std::size_t end = name.rfind(kOfProcess);
      end != kNowhere && id_in(name.substr(end + kOfProcess.size())) != 0) {
    pid = id_in(name.substr(end + kOfProcess.size()));
    name = name.substr(0, end);
  }
  const CollapsedFrame parsed = parse_frame(name);
  if (parsed.role == CollapsedFrame::Role::Thread) return {pid, parsed.id, std::string(parsed.thread_name)};
  return {pid, 0, std::string(name == "all threads" || name == "other threads" ? Text() : name)};
}

class Reader {
 public:
  explicit Reader(Text json) : file_(parse_speedscope(json)), is_ours_(file_.exporter == "pystack-sample") {}

  Profile read(Warnings& warnings) {
    for (Part& part : file_.profiles) part.name = with_plain_spaces(part.name);
    for (const SpeedscopeFile::Frame& frame : file_.frames) {
      const Text name = frame.name ? Text(*frame.name) : Text();
      entries_.push_back(
          labels_.add(frame.file.empty() ? parse_frame(name) : frame_in_file(name, frame.file, frame.line)));
    }
    std::vector<Quantity> quantities(file_.profiles.size());
    for (std::size_t index = 0; index < file_.profiles.size(); ++index) {
      quantities[index] = quantity_of(file_.profiles[index], index);
    }
    if (quantities.empty()) return std::move(builder_.profile);
    const auto first = std::min_element(quantities.begin(), quantities.end());
    const Part& model = file_.profiles[static_cast<std::size_t>(first - quantities.begin())];
    decimals_ = decimals_of_time_unit(model.unit);
    // A time of unstated kind can be combined with wall time or CPU time.
    const auto is_used = [&](Quantity next) { return next == *first || next == Quantity::Time; };
    const auto used = static_cast<std::size_t>(std::count_if(quantities.begin(), quantities.end(), is_used));
    Quantity quantity = *first;
    for (std::size_t index = 0; index < quantities.size(); ++index) {
      if (is_used(quantities[index])) read_part(index, used > 1);
      if (quantities[index] == Quantity::Time) quantity = Quantity::Time;
    }
    if (used < quantities.size()) {
      warnings.push_back(fmt::format("{} of its {} profiles are left out, since they measure something else than {}.",
                                     quantities.size() - used, quantities.size(), quoted_end(model.name)));
    }
    if (!weigh_as_ours()) {
      count_weights(quantity);
      weigh_counts(builder_.profile);
    }
    return std::move(builder_.profile);
  }

 private:
  void read_part(std::size_t index, bool is_one_of_several) {
    const Part& part = file_.profiles[index];
    const ProfiledThread named = thread_named(part.name);
    // A file's only profile is usually named after the program rather than a thread.
    thread_ =
        named.tid != 0 || is_one_of_several || is_ours_ ? builder_.thread(named.pid, named.tid, named.name) : kNoTags;
    has_thread_id_ = named.tid != 0;
    scale_ = decimals_ ? std::pow(10.0, *decimals_ - decimals_of_time_unit(part.unit).value_or(0)) : 1;
    if (part.type == "evented") return read_events(part, index);
    if (part.type != "sampled") {
      refuse(index, fmt::format("has the `type` {}, and neither `sampled` nor `evented`", quoted_end(part.type)));
    }
    if (part.samples.size() != part.weights.size()) {
      refuse(index, fmt::format("has {} `samples` and {} `weights`", part.samples.size(), part.weights.size()));
    }
    for (std::size_t sample = 0; sample < part.samples.size(); ++sample) {
      // In our files, an empty stack is padding for time in which the thread was not sampled.
      if (is_ours_ && part.samples[sample] == kEmptyStack) continue;
      const double weight = part.weights[sample] * scale_;
      if (sample_count_++ == 0) common_weight_ = weight;
      if (std::abs(weight - common_weight_) > weight * 1e-9) common_weight_ = 0;
      const SampleKey key = add(part.samples[sample], weight, index);
      if (part.counts.size() != part.samples.size()) continue;
      Tally& tally = our_tallies_[key.packed()];
      tally += {rounded(part.counts[sample]), weight};
      Builder::check(tally.samples, Profile::kMostSamples, "samples");
    }
  }

  void read_events(const Part& part, std::size_t index) {
    has_events_ = true;
    StackId stack = kEmptyStack;
    std::size_t depth = 0;
    double last = -HUGE_VAL;
    const auto advance = [&](double now) {
      if (stack != kEmptyStack && now > last) add(stack, (now - last) * scale_, index);
      last = now;
    };
    for (const SpeedscopeFile::Event& event : part.events) {
      const std::uint32_t frame = event.frame.value_or(0);
      if (event.at.value_or(0) < last) refuse(index, "has `events` that are not in the order of their times");
      advance(event.at.value_or(0));
      if (event.opens.value_or(false)) {
        stack = file_.stacks.push(stack, frame);
        Builder::check(++depth, Builder::kMostDepth, "frames in a stack");
        Builder::check(file_.stacks.stack_count(), Builder::kMostNodes, "distinct stacks and callers");
      } else if (stack != kEmptyStack && file_.stacks.innermost(stack) == frame) {
        stack = file_.stacks.caller(stack);
        --depth;
      } else {
        refuse(index, fmt::format("closes frame {} at {}, which is not the innermost open one", frame, last));
      }
    }
    advance(part.end);
  }

  SampleKey add(StackId stack, double weight, std::size_t index) {
    if (!std::isfinite(weight)) refuse(index, "has a weight that is out of range");
    if (stack >= resolved_.size()) resolved_.resize(file_.stacks.stack_count());
    Resolved& resolved = resolved_[stack];
    if (resolved.stack == kEmptyStack) {
      file_.stacks.frames_of(stack, frames_);
      Builder::check(frames_read_ += frames_.size(), ByteSource::kMostBytes, "frames in all the stacks");
      stack_entries_.clear();
      for (const std::uint32_t frame : frames_) {
        if (frame >= entries_.size()) refuse(index, fmt::format("names frame {}, which `shared.frames` lacks", frame));
        stack_entries_.push_back(entries_[frame]);
      }
      resolved.thread = labels_.resolve(stack_entries_, frames_);
      resolved.stack = builder_.add(resolved.thread, frames_, {});
    }
    const SampleKey key{has_thread_id_ || resolved.thread == kNoTags ? thread_ : resolved.thread, resolved.stack};
    sums_.add(key, weight);
    return key;
  }

  // Our files store how they were recorded, and the number of samples behind each weight. Returns false for any other
  // file.
  bool weigh_as_ours() {
    Recording recording;
    for (const auto& [key, value] : file_.recording) {
      read_recording_field(recording, key, value);
      if (key == "seconds") recording.seconds = std::min(decimal_in(value).value_or(0), 1e9);
    }
    if (file_.recording.empty() || recording.is_timed() != decimals_.has_value()) return false;
    // Nanoseconds per unit of the file.
    const double nanoseconds = decimals_ ? std::pow(10.0, kNanosecondDecimals - *decimals_) : 0;
    const auto has_counts = [](const Part& part) { return part.counts.size() == part.samples.size(); };
    if (decimals_ && !has_events_ && std::all_of(file_.profiles.begin(), file_.profiles.end(), has_counts)) {
      for (const auto& [key, tally] : our_tallies_) {
        builder_.add(SampleKey::unpack(key), {tally.samples, static_cast<Weight>(rounded(tally.weight * nanoseconds))});
      }
      builder_.profile.recording = std::move(recording);
      return true;
    }
    // If the file stores no counts, every weight must be a multiple of the weight of one count.
    const double unit = decimals_ ? static_cast<double>(recording.interval().count()) / nanoseconds : 1;
    if (!sums_.are_multiples_of(unit)) return false;
    sums_.add_to(builder_.profile, 1 / unit);
    builder_.profile.recording = std::move(recording);
    weigh_counts(builder_.profile);
    return true;
  }

  void count_weights(Quantity quantity) {
    Profile& profile = builder_.profile;
    Recording& recording = profile.recording;
    if (decimals_) {
      recording.mode = quantity == Quantity::WallTime  ? Mode::Wall
                       : quantity == Quantity::CpuTime ? Mode::Cpu
                                                       : Mode::Unstated;
    }
    // If all weights are equal and stacks repeat, each entry is a single sample. py-spy writes such files.
    if (decimals_ && !has_events_ && common_weight_ > 0 && sample_count_ > sums_.size()) {
      set_sample_time(recording, common_weight_ * std::pow(10.0, -*decimals_));
      return sums_.add_to(profile, 1 / common_weight_);
    }
    if (quantity == Quantity::Count && !has_events_ && sums_.are_multiples_of(1)) return sums_.add_to(profile, 1);
    const int more = sums_.decimals_needed(decimals_ ? kNanosecondDecimals - *decimals_ : kMostDecimals);
    sums_.add_to(profile, std::pow(10.0, more));
    if (decimals_) return set_time_amounts(recording, *decimals_ + more);
    recording.amounts = Amounts{more, quantity == Quantity::Count ? "" : "bytes"};
  }

  // One of the file's stacks, converted for the profile.
  struct Resolved {
    TagSetId thread = kNoTags;  // The thread that its frames name.
    StackId stack = kEmptyStack;
  };

  SpeedscopeFile file_;
  bool is_ours_;
  Builder builder_;
  StackLabels labels_{builder_};
  std::vector<StackLabels::Entry> entries_;  // Indexed by the file's frame numbers.
  std::vector<Resolved> resolved_;           // Indexed by the file's stack ids.
  std::vector<StackLabels::Entry> stack_entries_;
  std::vector<FrameId> frames_;
  std::size_t frames_read_ = 0;

  std::optional<int> decimals_;  // If `sums_` holds times, their unit is 10^-decimals seconds.
  AmountSums sums_;
  IntegerMap<Tally> our_tallies_;  // `sums_` with sample counts, if the file stores them.
  std::size_t sample_count_ = 0;
  double common_weight_ = 0;  // The weight of every sample, or zero if they differ.
  bool has_events_ = false;

  // State for the speedscope profile that is being read.
  TagSetId thread_ = kNoTags;
  bool has_thread_id_ = false;
  double scale_ = 1;  // Converts its weights to the unit of `sums_`.
};

}  // namespace

Profile read_speedscope(Text json, Warnings& warnings) { return Reader(json).read(warnings); }

}  // namespace pystack::input
