#include <map>

#include "image/pe/registered_tables.h"
#include "native/jit_sources.h"
#include "native/pe/pe_module.h"

namespace pystack::native {
namespace {

// Function tables hold no names, so sampled JIT code always counts as `Need::Known`. This limits the rereads.
constexpr Duration kKnownPeriod = std::chrono::milliseconds(100);

// The function tables that JITs register with Windows, for its exceptions.
class PeJitSources final : public JitSources {
 public:
  explicit PeJitSources(PageCache& memory) : memory_(memory) {}

  void set_mappings(std::span<const Mapping> /*mappings*/, std::vector<std::shared_ptr<Module>> modules) override {
    for (const std::shared_ptr<Module>& module : modules) {
      const auto& image = static_cast<const PeModule&>(*module);
      if (!list_ && image.is_ntdll()) list_.emplace(memory_, image.headers());
    }
  }

  void update(Need need) override {
    if (need == Need::None || !list_ ||
        !budget_.is_due(std::chrono::steady_clock::now(), need == Need::Known ? kKnownPeriod : Duration()))
      return;
    budget_.run(std::chrono::steady_clock(), [&] { read_list(need == Need::Stale); });
  }

  void read_files() override {}

  void invalidate(const JitFunction& function) override {
    std::erase_if(known_, [&](const auto& table) { return table.second.table == function.table; });
    index_.remove(function.start, function.end);
    ++version_;
  }

  [[nodiscard]] JitInfo find(Address address) const override { return {nullptr, index_.find(address)}; }

 private:
  struct Known {
    std::shared_ptr<const UnwindTable> table;
    std::vector<JitPointer> functions;
  };

  Known read_table(const pe::RegisteredTable& listed, std::size_t room) {
    const auto table = std::make_shared<pe::FunctionTable>(memory_, listed.base, listed.entries,
                                                           std::min<std::size_t>(listed.count, room));
    Known known{table, {}};
    for (const pe::FunctionEntry& entry : table->entries()) {
      known.functions.push_back(
          std::make_shared<JitFunction>(JitFunction{listed.base + entry.begin,
                                                    listed.base + entry.end,
                                                    {},
                                                    table,
                                                    Fingerprint::take(memory_, listed.entries, sizeof entry)}));
    }
    return known;
  }

  // A table that is registered again at its old address looks unchanged in the list. So `anew` rereads all tables after
  // JIT code has been replaced.
  void read_list(bool anew) {
    memory_.forget();
    const std::optional<std::vector<pe::RegisteredTable>> list = list_->read();
    if (!list || (!anew && *list == listed_ && known_.size() == list->size())) return;
    std::map<pe::RegisteredTable, Known> before = std::exchange(known_, {});
    listed_ = *list;
    index_.clear();
    std::size_t room = JitIndex::kMaxFunctions;
    for (const pe::RegisteredTable& listed : listed_) {
      auto kept = before.extract(listed);
      const Known& known = known_[listed] = kept && !anew ? std::move(kept.mapped()) : read_table(listed, room);
      room -= std::min<std::size_t>(room, listed.count);
      for (const JitPointer& function : known.functions) index_.add(function);
    }
    ++version_;
  }

  PageCache& memory_;
  std::optional<pe::RegisteredTables> list_;
  std::vector<pe::RegisteredTable> listed_;
  std::map<pe::RegisteredTable, Known> known_;
  JitIndex index_;
  Budget budget_ = kRescanBudget;
};

}  // namespace

std::unique_ptr<JitSources> JitSources::of(PageCache& memory, Pid /*own_pid*/) {
  return std::make_unique<PeJitSources>(memory);
}

}  // namespace pystack::native
