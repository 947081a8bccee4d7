#include <fmt/format.h>

#include <array>
#include <map>

#include "native/elf/elf_module.h"
#include "native/elf/jit_files.h"
#include "native/elf/jit_registries.h"
#include "native/jit_sources.h"

namespace pystack::native {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxDumps = 16;

// libgcc_s has about 2 kB of variables.
constexpr std::size_t kMaxSearchedData = 16 << 10;

constexpr Duration kSearchPeriod = 50ms;  // While sampled code still lacks a name or a table.
constexpr Duration kRoutinePeriod = 250ms;

// Reads the GDB JIT interface, libgcc's registered frames, perf maps and jitdump files.
class ElfJitSources final : public JitSources {
 public:
  ElfJitSources(PageCache& memory, Pid own_pid) : memory_(memory), own_pid_(own_pid), gdb_(memory), frames_(memory) {}

  void set_mappings(std::span<const Mapping> mappings, std::vector<std::shared_ptr<Module>> modules) override;
  void update(Need need) override;
  void read_files() override;
  void invalidate(const JitFunction& function) override;
  [[nodiscard]] JitInfo find(Address address) const override;

 private:
  struct Roots {
    Address descriptor = 0;
    std::vector<Address> frames;
  };

  static Roots roots_of(const ElfModule& module);
  void open_file(JitFile& reader, const std::string& path);
  void open_files();
  void read_registries();

  PageCache& memory_;
  Pid own_pid_;
  std::vector<std::shared_ptr<Module>> modules_;
  std::map<std::shared_ptr<Module>, Roots> roots_;
  std::vector<Fingerprint> descriptors_;
  FingerprintCheck check_;

  GdbRegistry gdb_;
  FrameRegistry frames_;
  PerfMap perf_map_;
  std::map<std::string, JitDump> dumps_;  // By their paths.
  bool has_closed_files_ = false;         // Descriptors were short, so the files are reopened for each read.
  Budget budget_ = kRescanBudget;
};

ElfJitSources::Roots ElfJitSources::roots_of(const ElfModule& module) {
  constexpr std::array<std::string_view, 5> kNames{"__jit_debug_descriptor", "__register_frame", "registered_frames",
                                                   "unseen_objects", "seen_objects"};
  const std::vector<Address> found = module.find_symbols(kNames);
  Roots roots{found[0], {}};
  if (found[1] == 0) return roots;
  std::copy_if(found.begin() + 2, found.end(), std::back_inserter(roots.frames),
               [](Address root) { return root != 0; });
  // Without symbols for libgcc's list heads, treat every word of the library's data as a candidate.
  const auto [data, size] = module.writable_data();
  if (!roots.frames.empty() || size > kMaxSearchedData) return roots;
  for (Address word = data / kWord * kWord; word + kWord <= data + size; word += kWord) roots.frames.push_back(word);
  return roots;
}

void ElfJitSources::set_mappings(std::span<const Mapping> mappings, std::vector<std::shared_ptr<Module>> modules) {
  modules_ = std::move(modules);
  // A JIT maps its jitdump file so that perf learns the path. We find it the same way.
  for (const Mapping& mapping : mappings) {
    const std::string_view name = std::string_view(mapping.path).substr(mapping.path.rfind('/') + 1);
    if (name.starts_with("jit-") && name.ends_with(".dump") && dumps_.size() < kMaxDumps) dumps_[mapping.path];
  }
}

void ElfJitSources::open_file(JitFile& reader, const std::string& path) {
  const Target& target = memory_.target();
  File file = target.open_path(path);
  // Anybody can write to /tmp, and the files of earlier processes with this id stay there.
  if (!file || !target.may_have_written(file.get())) return;
  const bool stays_open = target.may_keep_open(file.get());
  reader.reopen(std::move(file));
  if (stays_open) return;
  if (reader.read_more()) ++version_;
  reader.close();
  has_closed_files_ = true;
}

void ElfJitSources::open_files() {
  has_closed_files_ = false;
  open_file(perf_map_, fmt::format("/tmp/perf-{}.map", own_pid_));
  dumps_[fmt::format("/tmp/jit-{}.dump", own_pid_)];
  for (auto& [path, dump] : dumps_) open_file(dump, path);
}

void ElfJitSources::read_registries() {
  std::map<std::shared_ptr<Module>, Roots> roots;
  std::vector<Address> descriptors;
  std::vector<Address> frames;
  memory_.forget();
  for (const std::shared_ptr<Module>& module : modules_) {
    const auto known = roots_.find(module);
    const Roots& own = roots[module] =
        known != roots_.end() ? std::move(known->second) : roots_of(static_cast<const ElfModule&>(*module));
    if (own.descriptor != 0) descriptors.push_back(own.descriptor);
    frames.insert(frames.end(), own.frames.begin(), own.frames.end());
  }
  roots_ = std::move(roots);
  descriptors_.clear();
  for (const Address root : descriptors)
    descriptors_.push_back(Fingerprint::take(memory_, root, GdbRegistry::kDescriptorSize));
  if (gdb_.read(descriptors)) ++version_;
  if (frames_.read(frames)) ++version_;
}

void ElfJitSources::read_files() {
  if (has_closed_files_) open_files();
  if (perf_map_.read_more()) ++version_;
  for (auto& [path, dump] : dumps_) {
    if (dump.read_more()) ++version_;
  }
}

void ElfJitSources::update(Need need) {
  check_.clear();
  for (const Fingerprint& descriptor : descriptors_) check_.add(descriptor);
  const Duration gap = need == Need::None ? kRoutinePeriod : need == Need::Known ? kSearchPeriod : 0ms;
  if (need == Need::Stale || !check_.verify(memory_.target()) ||
      budget_.is_due(std::chrono::steady_clock::now(), gap)) {
    budget_.run(std::chrono::steady_clock(), [&] {
      open_files();
      read_registries();
    });
  }
  read_files();
}

void ElfJitSources::invalidate(const JitFunction& function) {
  gdb_.invalidate(function);
  frames_.invalidate(function);
}

// The registries in memory drop code when it is freed, and the files do not. So the registries take precedence.
JitInfo ElfJitSources::find(Address address) const {
  JitInfo found;
  const auto ask = [&](const JitIndex& functions) {
    const JitPointer function = functions.find(address);
    if (function && !found.name && !function->name.empty()) found.name = function;
    if (function && !found.table && function->table && function->table->covers(address)) found.table = function;
  };
  ask(gdb_.functions());
  ask(frames_.functions());
  for (const auto& [path, dump] : dumps_) ask(dump.functions());
  ask(perf_map_.functions());
  return found;
}

}  // namespace

std::unique_ptr<JitSources> JitSources::of(PageCache& memory, Pid own_pid) {
  return std::make_unique<ElfJitSources>(memory, own_pid);
}

}  // namespace pystack::native
