// We read no JIT information on macOS. JIT code has no names there, and is unwound by frame pointers or a stack scan.
#include "native/jit_sources.h"

namespace pystack::native {
namespace {

class NoJitSources final : public JitSources {
 public:
  void set_mappings(std::span<const Mapping> /*mappings*/, std::vector<std::shared_ptr<Module>> /*modules*/) override {}
  void update(Need /*need*/) override {}
  void read_files() override {}
  void invalidate(const JitFunction& /*function*/) override {}
  [[nodiscard]] JitInfo find(Address /*address*/) const override { return {}; }
};

}  // namespace

std::unique_ptr<JitSources> JitSources::of(PageCache& /*memory*/, Pid /*own_pid*/) {
  return std::make_unique<NoJitSources>();
}

}  // namespace pystack::native
