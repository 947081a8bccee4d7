#pragma once

#include <map>
#include <memory>

#include "record/call_book.h"
#include "record/memory/memory_account.h"
#include "record/options.h"
#include "record/sinks/sample_sink.h"
#include "record/stacks/native_frames.h"

namespace pystack {

// Fills the profile under `--mode memory`. What is resident is a state, not a sum, so each `flush` fills it anew. Each
// period starts from the memory at its beginning.
class MemorySink final : public SampleSink {
 public:
  // All of it outlives the sink.
  struct Context {
    const ProcessTree& tree;
    const Clock& clock;
    const RecorderOptions& options;
    Profile& profile;
    CallBook& calls;
    const std::shared_ptr<NativeFrames>& native_frames;  // Null without `--native`. It changes with the tables.
  };

  explicit MemorySink(const Context& context) : context_(context), faults_(context.tree.open_fault_sampler()) {}

  void begin(const PythonProcess& process, bool is_new) override;
  void begin_period(Instant origin) override;
  void begin_tick(const Tick& tick) override;
  void add(const Tick& tick, const PythonProcess& process, std::span<const Sample> samples) override;
  void remove(const PythonProcess& process) override;
  void flush() override;
  void change_tables(const StackTable& old, StackTable& fresh) override;

 private:
  struct Member {
    const PythonProcess* process = nullptr;
    Result<void> watch = {};  // Of its page faults.
    std::unique_ptr<MemoryAccount> account = {};
  };

  void open_account(Member& member);
  void pass_on_faults();
  TagSetId tags_to_keep(const Sample& sample);
  void charge(const Member& member, Charges& charges);

  Context context_;
  Result<std::unique_ptr<FaultSampler>> faults_;
  native::Catalog catalog_;  // For when no native frame will be named.
  std::map<Pid, Member> members_;
  Charges of_ended_;
  IntegerMap<TagSetId> kept_tags_;  // By those of a sample.
  std::vector<Sample> samples_;
  std::vector<TagId> call_names_;
};

}  // namespace pystack
