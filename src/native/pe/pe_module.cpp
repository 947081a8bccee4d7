#include "native/pe/pe_module.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/source_path.h"
#include "image/pe/pdb.h"
#include "image/symbol_table.h"

namespace pystack::native {
namespace {

// Functions are named by the exports, which are read while the target lives, and by a PDB that lies beside the image.
class PeBinary final : public Binary {
 public:
  PeBinary(const Target& target, std::string_view path, std::vector<pe::Section> sections,
           std::optional<pe::PdbLink> link)
      : name_(base_name(path)), sections_(std::move(sections)), link_(std::move(link)) {
    if (link_) pdb_ = target.open_path(std::string(path.substr(0, path.size() - name_.size())) + link_->name);
  }

  SymbolTable exports;

  std::vector<NamedFrame> frames_at(Address address, Address function_start, const FetchDebugFile& /*fetch*/) override {
    if (pdb_) read_pdb();
    // The cold part of a function may lie far from its start.
    const Address place = function_start != 0 ? function_start : address;
    std::optional<SymbolTable::Symbol> symbol = exports.find(place, place);
    if (!symbol) symbol = procedures_.find(place, place);
    if (!symbol) symbol = publics_.find(place, place);
    std::string name = symbol ? readable_name(symbol->name) : fmt::format("{}+{:#x}", name_, place);
    return {{{FrameKind::Native, std::move(name), "", kNoLine, name_}}};
  }

 private:
  void read_pdb() {
    pe::for_each_function(pdb_.get(), *link_, sections_,
                          [&](std::string_view name, std::uint32_t offset, std::uint32_t size) {
                            (size != 0 ? procedures_ : publics_).add(offset, size, name, false);
                          });
    pdb_.reset();
  }

  std::string name_;
  std::vector<pe::Section> sections_;
  std::optional<pe::PdbLink> link_;
  File pdb_;
  SymbolTable procedures_, publics_;
};

// Exports have no size. But ntdll's system call stubs, which have no entry in the function table, all have the same
// size.
std::size_t size_of_export(std::string_view name, bool is_ntdll) { return is_ntdll && name.starts_with("Nt") ? 24 : 0; }

}  // namespace

std::shared_ptr<Module> Module::load(PageCache& memory, const Mapping& first, Catalog& catalog) {
  std::optional<pe::Headers> headers = pe::read_headers(memory, first.start);
  if (!headers || !headers->is_64_bit) return nullptr;
  auto module = std::make_shared<PeModule>(memory, first, std::move(*headers), catalog);
  return module->fingerprint().bytes.empty() ? nullptr : module;
}

PeModule::PeModule(PageCache& memory, Mapping first, pe::Headers headers, Catalog& catalog)
    : Module(std::move(first)), memory_(memory), catalog_(catalog), headers_(std::move(headers)) {
  fingerprint_ = Fingerprint::take(memory, headers_.base + headers_.identity.offset, headers_.identity.size);
  if (!is_ntdll()) return;
  for (const std::string_view name : {"RtlUserThreadStart", "LdrInitializeThunk"})
    thread_starts_.push_back(pe::find_export(memory, headers_, name));
}

bool PeModule::is_ntdll() const { return base_name(first_.path) == "ntdll.dll"; }

bool PeModule::has_code_at(const Mapping& mapping) const { return mapping.start - mapping.offset == headers_.base; }

Address PeModule::find_exported(std::string_view name) const { return pe::find_export(memory_, headers_, name); }

const pe::FunctionTable& PeModule::table() {
  const auto [offset, size] = headers_.functions;
  if (!table_) table_.emplace(memory_, headers_.base, headers_.base + offset, size / sizeof(pe::FunctionEntry));
  return *table_;
}

std::optional<UnwindRow> PeModule::marked(std::optional<UnwindRow> row) const {
  if (row) row->is_outermost = std::count(thread_starts_.begin(), thread_starts_.end(), row->function_start) != 0;
  return row;
}

std::optional<UnwindRow> PeModule::row_at(Address address) { return marked(table().row_at(address)); }

std::optional<UnwindRow> PeModule::row_of_stop(Address address) {
  return table().covers(address) ? marked(table().row_of_stop(address)) : pe::row_of_leaf();
}

// Only leaf functions and hand-written code lack a function table entry, and nothing says where those begin.
Address PeModule::function_start(Address /*address*/) { return 0; }

Binary& PeModule::binary() {
  if (binary_ != nullptr) return *binary_;
  const std::string_view identity(reinterpret_cast<const char*>(fingerprint_.bytes.data()), fingerprint_.bytes.size());
  std::shared_ptr<Binary>& shared = catalog_.binary(fmt::format("{} {}", first_.path, identity));
  if (!shared) {
    auto made = std::make_unique<PeBinary>(memory_.target(), first_.path, headers_.sections,
                                           pe::read_pdb_link(memory_, headers_));
    pe::for_each_export(memory_, headers_, [&](std::string_view name, std::uint32_t offset) {
      made->exports.add(offset, size_of_export(name, is_ntdll()), name, !name.starts_with("Zw"));
    });
    // If the library was unloaded meanwhile, those exports may belong to whatever replaced it.
    FingerprintCheck check;
    check.add(fingerprint_);
    if (!check.verify(memory_.target()))
      made = std::make_unique<PeBinary>(memory_.target(), first_.path, headers_.sections, std::nullopt);
    shared = std::move(made);
  }
  return *(binary_ = shared.get());
}

LocationId PeModule::locate(Address address, Address function_start) {
  return catalog_.add(binary(), address - headers_.base, function_start != 0 ? function_start - headers_.base : 0);
}

}  // namespace pystack::native
