#include "native/code_map.h"

#include <algorithm>

namespace pystack::native {
namespace {

// A periodic refresh catches changes that neither a failed lookup nor a fingerprint shows, such as an identical copy of
// a library loaded under another name.
constexpr Duration kRefreshPeriod = std::chrono::milliseconds(500);

// With every linker, the mapping of a file's first page comes at most this many entries before the mapping of its code.
constexpr std::size_t kMaxMappingsApart = 8;

UnwindRow row_of(const Prologue& prologue) {
  UnwindRow row;
  const bool by_frame_pointer = !prologue.is_complete;
  row.cfa_register = by_frame_pointer ? cpu::kFramePointer : cpu::kStackPointer;
  row.cfa_offset = by_frame_pointer ? prologue.frame_pointer : prologue.size;
  const std::int64_t return_depth = prologue.saved[cpu::kReturnAddress];
  row.rules.push_back(return_depth != 0 ? UnwindRow::Rule{cpu::kProgramCounter, true, -return_depth}
                                        : UnwindRow::Rule::copy(cpu::kProgramCounter, cpu::kReturnAddress));
  for (unsigned number = 0; number < prologue.saved.size(); ++number) {
    const std::int64_t depth = prologue.saved[number];
    if (depth != 0 && (cpu::kCalleeSaved >> number & 1) != 0) row.rules.push_back({number, true, -depth});
  }
  return row;
}

UnwindRow row_of_signal(Address start, std::int64_t context) {
  UnwindRow row;
  row.function_start = start;
  row.is_signal_frame = true;
  for (unsigned number = 0; number < cpu::kRegisterCount; ++number) {
    row.rules.push_back({number, true, context + static_cast<std::int64_t>(number * kWord)});
  }
  return row;
}

bool has_frame_record(const Prologue& prologue) {
  const std::int64_t record = prologue.frame_pointer;
  return record != 0 && prologue.saved[cpu::kFramePointer] == record &&
         prologue.saved[cpu::kReturnAddress] == record - static_cast<std::int64_t>(kWord);
}

}  // namespace

CodeMap::CodeMap(Target& target, NativeView& view, Catalog& catalog)
    : view_(view), catalog_(catalog), memory_(target), jit_(JitSources::of(memory_, view.own_pid())) {}

// A JIT may write its perf map only when it exits, so try once more to name its code.
CodeMap::~CodeMap() {
  if (unnamed_.empty()) return;
  const bool is_alive = !memory_.target().was_replaced();
  is_alive ? jit_->update(JitSources::Need::Stale) : jit_->read_files();
  name_late(is_alive);
}

CodeMap::Entry& CodeMap::entry_of(const AddressInfo& info) {
  return static_cast<Entry&>(const_cast<AddressInfo&>(info));
}

void CodeMap::begin_round() {
  dropped_.clear();
  memory_.forget();
  if (entries_.size() > kMaxEntries) entries_.clear();
  if (budget_.is_due(std::chrono::steady_clock::now(), kRefreshPeriod)) refresh();
}

template <class Predicate>
void CodeMap::drop_entries(Predicate is_dropped) {
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const bool drops = is_dropped(*entry->second);
    if (drops) dropped_.emplace_back(std::move(entry.value()));
    entry = drops ? entries_.erase(entry) : std::next(entry);
  }
}

void CodeMap::drop(const Entry& entry) {
  const auto known = entries_.find(entry.key);
  if (known == entries_.end() || known->second.get() != &entry) return;
  dropped_.emplace_back(std::move(known.value()));
  entries_.erase(known);
}

void CodeMap::drop(const Module& module) {
  drop_entries([&](const Entry& entry) { return entry.module == &module; });
  std::erase_if(regions_, [&](const Region& region) { return region.module == &module; });
  const auto known =
      std::find_if(modules_.begin(), modules_.end(), [&](const auto& next) { return next.get() == &module; });
  if (known == modules_.end()) return;
  dropped_.push_back(*known);
  modules_.erase(known);
  ++version_;
}

const CodeMap::Region* CodeMap::region_of(Address address) const {
  const auto region =
      std::partition_point(regions_.begin(), regions_.end(), [&](const Region& next) { return next.end <= address; });
  return region != regions_.end() && region->start <= address ? &*region : nullptr;
}

// The module to which the code in `mappings[index]` belongs, or null. The module is added to `kept`.
Module* CodeMap::module_for(std::span<const Mapping> mappings, std::size_t index,
                            std::vector<std::shared_ptr<Module>>& kept) {
  const Mapping& code = mappings[index];
  if (code.file == 0 && code.path != "[vdso]") return nullptr;
  for (std::size_t apart = 0; apart <= std::min(index, code.file == 0 ? 0 : kMaxMappingsApart); ++apart) {
    const Mapping& first = mappings[index - apart];
    if (first.file != code.file || first.offset != 0 || first.path != code.path) continue;
    const auto is_it = [&](const auto& module) {
      return module->first_mapping().start == first.start && module->first_mapping().file == first.file;
    };
    if (!kept.empty() && is_it(kept.back()) && kept.back()->has_code_at(code)) return kept.back().get();
    const auto known = std::find_if(modules_.begin(), modules_.end(), is_it);
    const std::shared_ptr<Module> module = known != modules_.end() ? *known : Module::load(memory_, first, catalog_);
    if (module && module->has_code_at(code)) return kept.emplace_back(module).get();
  }
  return nullptr;
}

// A new module gets its path from the list of mappings and everything else from memory, where another library may have
// been loaded in between. So list the mappings again, and drop the new modules whose file has changed.
void CodeMap::drop_replaced(std::vector<std::shared_ptr<Module>>& modules, std::vector<Region>& regions) const {
  const auto is_new = [](const std::shared_ptr<Module>& module) { return module.use_count() == 1; };
  if (std::none_of(modules.begin(), modules.end(), is_new)) return;
  const Read<std::vector<Mapping>> now = view_.mappings();
  if (!now) return;
  std::erase_if(modules, [&](const std::shared_ptr<Module>& module) {
    const Mapping& first = module->first_mapping();
    const auto there =
        std::partition_point(now->begin(), now->end(), [&](const Mapping& next) { return next.start < first.start; });
    if (!is_new(module) || (there != now->end() && there->start == first.start && there->file == first.file))
      return false;
    std::erase_if(regions, [&](const Region& region) { return region.module == module.get(); });
    return true;
  });
}

void CodeMap::read_mappings() {
  const Read<std::vector<Mapping>> mappings = view_.mappings();
  if (!mappings) return;
  memory_.forget();
  std::vector<std::shared_ptr<Module>> modules;
  std::vector<Region> regions;
  for (std::size_t index = 0; index < mappings->size(); ++index) {
    const Mapping& mapping = (*mappings)[index];
    if (mapping.holds_code) regions.push_back({mapping.start, mapping.end, module_for(*mappings, index, modules)});
  }
  drop_replaced(modules, regions);
  jit_->set_mappings(*mappings, modules);
  if (regions == regions_) return;
  ++version_;
  dropped_.insert(dropped_.end(), modules_.begin(), modules_.end());
  modules_ = std::move(modules);
  regions_ = std::move(regions);
  drop_entries([&](const Entry& entry) {
    const Region* region = region_of(entry.address);
    return region == nullptr || region->module != entry.module;
  });
}

bool CodeMap::refresh() {
  if (!budget_.is_due(std::chrono::steady_clock::now())) return false;
  budget_.run(std::chrono::steady_clock(), [&] { read_mappings(); });
  return true;
}

// Decodes the function's prologue. That gives `frame_size` where the row depends on the frame pointer, and may give a
// row to code that has no unwind table.
void CodeMap::decode_prologue(Entry& entry, Address address) {
  if (entry.function_start == 0 || (entry.row && entry.row->cfa_register != cpu::kFramePointer)) return;
  const std::size_t size = std::min<std::size_t>(address - entry.function_start, cpu::kMaxPrologue);
  const Read<std::vector<std::byte>> code = memory_.copy(entry.function_start, size);
  if (!code) return;
  Prologue prologue = cpu::read_prologue(*code);
  if (entry.function_start + size != address) prologue.is_complete = false;
  const bool has_record = has_frame_record(prologue);
  if (!entry.row && (prologue.is_complete || has_record)) entry.row = row_of(prologue);
  if (!entry.row || (has_record && !prologue.may_grow)) entry.frame_size = prologue.size;
}

std::unique_ptr<CodeMap::Entry> CodeMap::make_entry(const Region& region, Address address, bool is_return) {
  auto entry = std::make_unique<Entry>();
  entry->address = address - (is_return ? 1 : 0);
  entry->module = entry->owner = region.module;

  const Address first = std::max(region.start, address - cpu::kBytesBefore);
  Fingerprint code = Fingerprint::take(memory_, first, std::min(region.end, address + cpu::kBytesAfter) - first);
  cpu::Surroundings around{};
  std::copy(code.bytes.begin(), code.bytes.end(),
            std::as_writable_bytes(std::span(around)).last(cpu::kBytesAfter + (address - first)).begin());
  entry->call = cpu::call_before(around, address);
  if (const Address pointer = cpu::pointer_of_stub(around, address))
    entry->jump = get_word(memory_, pointer).value_or(0);

  if (region.module != nullptr) {
    entry->row = is_return ? region.module->row_at(entry->address) : region.module->row_of_stop(address);
    entry->function_start = entry->row ? entry->row->function_start : region.module->function_start(entry->address);
  } else {
    entry->code = std::move(code);
    const auto& [name, table] = entry->jit_info = jit_->find(entry->address);
    if (table) entry->row = is_return ? table->table->row_at(entry->address) : table->table->row_of_stop(address);
    entry->function_start = entry->row ? entry->row->function_start : name ? name->start : 0;
  }
  if (const auto context = cpu::signal_context(around)) entry->row = row_of_signal(address, *context);
  // Nothing has called a signal trampoline, so it is named by its own address and not by the instruction before it.
  if (entry->row && entry->row->is_signal_frame && address < region.end) entry->address = address;
  if (const auto rest = is_return || entry->row ? std::nullopt : cpu::frame_at_exit(around)) entry->row = row_of(*rest);
  decode_prologue(*entry, address);
  return entry;
}

Address CodeMap::last_address() const {
  return regions_.empty() ? AddressResolver::last_address() : regions_.back().end - 1;
}

const AddressInfo* CodeMap::find(Address address, bool is_return) {
  const std::uint64_t key = address << 1 | (is_return ? 1 : 0);
  if (const auto known = entries_.find(key); known != entries_.end() && key >> 1 == address) return known->second.get();
  const Region* region = region_of(address - (is_return ? 1 : 0));
  if (region == nullptr || key >> 1 != address || address < kPage) return nullptr;
  std::unique_ptr<Entry> entry = make_entry(*region, address, is_return);
  entry->key = key;
  return (entries_[key] = std::move(entry)).get();
}

// A new library is often loaded at exactly the addresses of an unloaded one. No lookup fails then, so only the
// fingerprints show the change.
bool CodeMap::verify_modules(std::span<const NativeFrame> frames) {
  check_.clear();
  checked_modules_.clear();
  const Module* last = nullptr;
  for (const NativeFrame& frame : frames) {
    const Module* module = frame.info != nullptr ? frame.info->module : nullptr;
    if (module == nullptr || module == std::exchange(last, module) || module->first_mapping().is_program ||
        std::find(checked_modules_.begin(), checked_modules_.end(), module) != checked_modules_.end()) {
      continue;
    }
    checked_modules_.push_back(module);
    check_.add(module->fingerprint());
  }
  if (check_.verify(memory_.target())) return true;
  for (std::size_t index = 0; index < checked_modules_.size(); ++index) {
    if (!check_.holds(index)) drop(*checked_modules_[index]);
  }
  refresh();
  return false;
}

// `check_` holds three fingerprints for each entry: of its code, of its name, and of its unwind table.
void CodeMap::drop_changed_jit_code() {
  for (std::size_t index = 0; index < checked_entries_.size(); ++index) {
    const Entry& entry = *checked_entries_[index];
    if (!check_.holds(3 * index)) drop(entry);
    if (!check_.holds(3 * index + 1)) jit_->invalidate(*entry.jit_info.name);
    if (!check_.holds(3 * index + 2)) jit_->invalidate(*entry.jit_info.table);
  }
  refresh();  // A library may be mapped where the JIT code was.
}

bool CodeMap::verify_jit_code(std::span<const NativeFrame> frames) {
  using Need = JitSources::Need;
  static const Fingerprint kNone;
  check_.clear();
  checked_entries_.clear();
  Need need = Need::None;
  for (const NativeFrame& frame : frames) {
    if (frame.info == nullptr || frame.info->module != nullptr) continue;
    Entry& entry = *checked_entries_.emplace_back(&entry_of(*frame.info));
    const auto& [name, table] = entry.jit_info;
    check_.add(entry.code);
    check_.add(name ? name->fingerprint : kNone);
    check_.add(table ? table->fingerprint : kNone);
    if (!name || !entry.row) need = std::max(need, entry.jit_version == 0 ? Need::Urgent : Need::Known);
  }
  if (checked_entries_.empty()) return true;

  bool is_sound = check_.verify(memory_.target());
  if (!is_sound) drop_changed_jit_code();
  jit_->update(is_sound ? need : Need::Stale);
  for (Entry* entry : checked_entries_) {
    if (std::exchange(entry->jit_version, jit_->version()) == jit_->version()) continue;
    if (jit_->find(entry->address) == entry->jit_info) continue;
    drop(*entry);
    is_sound = false;
  }
  name_late(true);
  return is_sound;
}

bool CodeMap::verify(std::span<const NativeFrame> frames) {
  const bool is_sound = verify_modules(frames) && verify_jit_code(frames);
  if (!is_sound) memory_.forget();
  return is_sound;
}

void CodeMap::name_late(bool check_code) {
  if (std::exchange(named_version_, jit_->version()) == jit_->version()) return;
  for (auto next = unnamed_.begin(); next != unnamed_.end();) {
    const JitPointer function = jit_->find(next->first).name;
    if (!function) {
      ++next;
      continue;
    }
    FingerprintCheck check;
    check.add(next->second.code);
    if (!check_code || check.verify(memory_.target())) catalog_.name_jit(next->second.location, function->name);
    next = unnamed_.erase(next);
  }
}

LocationId CodeMap::locate(const AddressInfo& info) {
  Entry& entry = entry_of(info);
  if (entry.location) return *entry.location;
  if (entry.owner != nullptr) {
    entry.location = entry.owner->locate(entry.address, entry.function_start);
  } else if (entry.jit_info.name) {
    entry.location = catalog_.add_jit(entry.jit_info.name->name);
  } else {
    entry.location = catalog_.add_unnamed_jit(entry.function_start);
    if (unnamed_.size() < kMaxEntries) unnamed_[entry.address] = {*entry.location, entry.code};
  }
  return *entry.location;
}

}  // namespace pystack::native
