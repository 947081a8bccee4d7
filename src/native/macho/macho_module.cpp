// Unwinds by frame pointers, and names functions by the symbols in memory.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/integer_map.h"
#include "base/source_path.h"
#include "image/macho/frame_record.h"
#include "image/macho/tables.h"
#include "image/symbol_table.h"
#include "native/module.h"

namespace pystack::native {
namespace {

// The functions in which threads start, each with its library.
constexpr auto kThreadEntries = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"/usr/lib/dyld", "start"},
    {"/usr/lib/system/libsystem_pthread.dylib", "thread_start"},
    {"/usr/lib/system/libsystem_pthread.dylib", "start_wqthread"},
});

// There is no file to read later, so the module adds each symbol here while the target is alive.
class MachoBinary final : public Binary {
 public:
  explicit MachoBinary(std::string name) : name_(std::move(name)) {}

  // Symbol names by function start. A name is empty if the function has no symbol.
  IntegerMap<std::string> symbols;

  std::vector<NamedFrame> frames_at(Address address, Address function_start, const FetchDebugFile& /*fetch*/) override {
    const auto symbol = symbols.find(function_start);
    std::string function = symbol != symbols.end() && !symbol->second.empty()
                               ? readable_name(symbol->second)
                               : fmt::format("{}+{:#x}", name_, function_start != 0 ? function_start : address);
    return {{{FrameKind::Native, std::move(function), {}, kNoLine, name_}, kNoLine}};
  }

 private:
  std::string name_;
};

std::optional<UnwindRow> row_for(macho::Record record, Address function_start) {
  constexpr auto kSize = static_cast<std::int64_t>(kWord);
  if (record == macho::Record::Unknown) return std::nullopt;
  UnwindRow row;
  row.function_start = function_start;
  if (record != macho::Record::Absent) {
    row.cfa_register = record == macho::Record::Linked ? cpu::kFramePointer : cpu::kStackPointer;
    row.cfa_offset = 2 * kSize;
    row.rules = {{cpu::kProgramCounter, true, -kSize}, {cpu::kFramePointer, true, -2 * kSize}};
  } else if constexpr (cpu::kHasLinkRegister) {
    // The function may have allocated stack that this row ignores. That only makes its caller's frame seem larger.
    row.rules = {UnwindRow::Rule::copy(cpu::kProgramCounter, cpu::kReturnAddress)};
  } else {
    row.cfa_offset = kSize;
    row.rules = {{cpu::kProgramCounter, true, -kSize}};
  }
  return row;
}

class MachoModule final : public Module {
 public:
  // The load commands hold the image's UUID.
  MachoModule(PageCache& memory, Mapping first, macho::Headers headers, Catalog& catalog)
      : Module(std::move(first)), memory_(memory), catalog_(catalog), headers_(std::move(headers)) {
    fingerprint_ = Fingerprint::take(memory, first_.start, std::min(headers_.size, kPage));
  }

  [[nodiscard]] bool has_code_at(const Mapping& mapping) const override { return headers_.text.holds(mapping.start); }

  [[nodiscard]] Address find_exported(std::string_view name) const override {
    return macho::find_exported(memory_, headers_, name);
  }

  [[nodiscard]] std::vector<Address> find_symbols(std::span<const std::string_view> names) const override {
    std::vector<Address> addresses = Module::find_symbols(names);
    for (std::size_t index = 0; index < names.size(); ++index) {
      if (addresses[index] == 0) addresses[index] = symbols().find(names[index]);
    }
    return addresses;
  }

  std::optional<UnwindRow> row_at(Address address) override {
    const macho::Range function = function_at(address);
    if (function.size == 0) return std::nullopt;
    if (starts_threads(function)) return outermost(function);
    return row_for(macho::record_in_calls(memory_, headers_.cpu, function), function.start);
  }

  std::optional<UnwindRow> row_of_stop(Address address) override {
    const macho::Section* section = headers_.section_at(address);
    if (section != nullptr && section->holds_stubs) return row_for(macho::Record::Absent, 0);
    const macho::Range function = function_at(address);
    if (function.size == 0) return std::nullopt;
    if (starts_threads(function)) return outermost(function);
    return row_for(macho::record_at(memory_, headers_.cpu, function, address), function.start);
  }

  Address function_start(Address address) override { return function_at(address).start; }

  LocationId locate(Address address, Address function_start) override {
    const Address own_start = function_start != 0 ? function_start - headers_.slide : 0;
    if (own_start != 0 && !binary().symbols.contains(own_start)) {
      std::string symbol = symbols().name_at(function_start);
      // If the library was unloaded meanwhile, that symbol may belong to whatever replaced it.
      FingerprintCheck check;
      check.add(fingerprint_);
      if (check.verify(memory_.target())) binary().symbols[own_start] = std::move(symbol);
    }
    return catalog_.add(binary(), address - headers_.slide, own_start);
  }

 private:
  static UnwindRow outermost(macho::Range function) {
    UnwindRow row;
    row.function_start = function.start;
    row.is_outermost = true;
    return row;
  }

  // The function that holds the address. It extends to the next function or the end of its section. Empty if there is
  // none.
  macho::Range function_at(Address address) {
    if (!starts_) starts_ = macho::read_function_starts(memory_, headers_);
    const macho::Section* section = headers_.section_at(address);
    const auto next = std::upper_bound(starts_->begin(), starts_->end(), address);
    if (section == nullptr || next == starts_->begin() || !section->range.holds(next[-1])) return {};
    return {next[-1], std::min(next != starts_->end() ? *next : ~Address{0}, section->range.end()) - next[-1]};
  }

  [[nodiscard]] bool starts_threads(macho::Range function) const {
    return std::any_of(kThreadEntries.begin(), kThreadEntries.end(), [&](const auto& entry) {
      return first_.path == entry.first && symbols().name_at(function.start) == entry.second;
    });
  }

  [[nodiscard]] const macho::Symbols& symbols() const {
    return symbols_ ? *symbols_ : symbols_.emplace(memory_, headers_);
  }

  MachoBinary& binary() {
    if (binary_ != nullptr) return *binary_;
    const std::string_view start(reinterpret_cast<const char*>(fingerprint_.bytes.data()), fingerprint_.bytes.size());
    std::shared_ptr<Binary>& shared =
        catalog_.binary(fmt::format("{} {}", first_.path, std::hash<std::string_view>()(start)));
    if (!shared) shared = std::make_unique<MachoBinary>(cut_name(base_name(first_.path)));
    return *(binary_ = static_cast<MachoBinary*>(shared.get()));
  }

  PageCache& memory_;
  Catalog& catalog_;
  macho::Headers headers_;
  std::optional<std::vector<Address>> starts_;
  mutable std::optional<macho::Symbols> symbols_;
  MachoBinary* binary_ = nullptr;
};

}  // namespace

std::shared_ptr<Module> Module::load(PageCache& memory, const Mapping& first, Catalog& catalog) {
  Result<macho::Headers> headers = macho::read_headers(memory, first.start);
  if (!headers) return nullptr;
  auto module = std::make_shared<MachoModule>(memory, first, std::move(*headers), catalog);
  return module->fingerprint().bytes.empty() ? nullptr : module;
}

}  // namespace pystack::native
