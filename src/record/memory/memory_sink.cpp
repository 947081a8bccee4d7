#include "record/memory/memory_sink.h"

#include <cmath>

#include "base/tag_keys.h"
#include "profile/threads.h"
#include "record/memory/fault_account.h"
#include "record/memory/growth_account.h"

namespace pystack {

void MemorySink::open_account(Member& member) {
  const PythonProcess& process = *member.process;
  std::unique_ptr<PageMap> map = member.watch ? process.target().open_page_map() : nullptr;
  if (map && process.target().native_view() != nullptr) {
    NativeFrames* frames = context_.native_frames.get();
    member.account = std::make_unique<FaultAccount>(process, std::move(map), context_.clock, context_.profile,
                                                    frames != nullptr ? frames->catalog() : catalog_, frames);
    return;
  }
  member.account = std::make_unique<GrowthAccount>(process);
  if (process.target().was_replaced()) return;
  context_.profile.recording.warnings.insert(
      "changes of resident memory between ticks stand in for page faults, which is rougher: " +
      (member.watch ? "the page map of the process cannot be read." : member.watch.error().message));
}

void MemorySink::begin(const PythonProcess& process, bool /*is_new*/) {
  const Pid pid = process.target().pid();
  open_account(members_[pid] = {&process, faults_.and_then([&](const auto& faults) { return faults->watch(pid); })});
}

void MemorySink::begin_period(Instant /*origin*/) {
  of_ended_ = {};
  for (auto& [pid, member] : members_) open_account(member);
}

void MemorySink::pass_on_faults() {
  if (!faults_) return;
  auto member = members_.end();
  for (const PageFault& fault : (*faults_)->take()) {
    if (member == members_.end() || member->first != fault.pid) member = members_.find(fault.pid);
    if (member != members_.end() && member->second.account) member->second.account->add_fault(fault);
  }
  context_.profile.recording.lost_faults += (*faults_)->take_lost_count();
}

void MemorySink::begin_tick(const Tick& tick) {
  context_.calls.forget_before(tick.from);
  pass_on_faults();
}

// A thread that touches a page is on a CPU, whatever state a tick finds it in.
TagSetId MemorySink::tags_to_keep(const Sample& sample) {
  TagTable& table = context_.profile.tags;
  const auto is_kept = [](std::string_view key) {
    return !is_thread_tag(key) && key != kStateTag && key != kHolderTag;
  };
  const auto [entry, is_new] = kept_tags_.try_emplace(sample.tags);
  if (is_new) entry.value() = with_tags_of(table, thread_tags_in(table, sample.tags), sample.tags, is_kept);
  TagSetId tags = entry->second;
  call_names_.clear();
  context_.calls.describe(sample.call, call_names_);
  for (const TagId tag : call_names_) {
    const std::string& key = table.tag(tag).key;
    if (key != kFunctionTag && table.find(tags, key) == nullptr) tags = table.with(tags, tag);
  }
  return tags;
}

void MemorySink::add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) {
  const auto member = members_.find(process.target().pid());
  if (member == members_.end() || !member->second.account) return;
  samples_.assign(samples.begin(), samples.end());
  for (Sample& sample : samples_) sample.tags = tags_to_keep(sample);
  member->second.account->add_tick(tick, samples_);
}

void MemorySink::charge(const Member& member, Charges& charges) {
  if (!member.account) return;
  member.account->charge(charges);
  const auto nameless = charges.bytes.find(SampleKey().packed());
  if (nameless == charges.bytes.end() || !context_.options.tells_threads_apart) return;
  const double bytes = nameless->second;
  charges.bytes.erase(nameless);
  charges.bytes[SampleKey{tags_for(context_.profile.tags, {member.process->target().pid()})}.packed()] += bytes;
}

void MemorySink::remove(const PythonProcess& process) {
  const auto member = members_.find(process.target().pid());
  if (member == members_.end()) return;
  pass_on_faults();
  charge(member->second, of_ended_);
  if (faults_) (*faults_)->unwatch(member->first);
  members_.erase(member);
}

void MemorySink::flush() {
  pass_on_faults();
  Charges charges = of_ended_;
  for (const auto& [pid, member] : members_) charge(member, charges);
  Profile& profile = context_.profile;
  profile.clear_samples();
  profile.recording.rough_bytes = rounded(charges.rough);
  for (const auto& [packed, bytes] : charges.bytes) {
    SampleKey key = SampleKey::unpack(packed);
    if (bytes < 1) continue;
    if (key.stack == kEmptyStack)
      key.stack =
          profile.stacks.push(kEmptyStack, profile.stacks.intern_label(FrameKind::Marker, kMemoryNotSampledMarker));
    profile.add(key, {0, std::round(bytes)});
  }
}

void MemorySink::change_tables(const StackTable& /*old*/, StackTable& /*fresh*/) {
  for (auto& [pid, member] : members_) member.account.reset();
  of_ended_ = {};
  kept_tags_.clear();
}

}  // namespace pystack
