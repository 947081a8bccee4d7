#include "python/code/code.h"

#include <algorithm>

namespace pystack::python {
namespace {

constexpr std::int32_t kMaxFrameWords = 16 << 20;
constexpr std::uint32_t kCoroutineFlags = 0x80 | 0x200;  // CO_COROUTINE and CO_ASYNC_GENERATOR.
constexpr std::uint32_t kGeneratorFlag = 0x20;           // CO_GENERATOR

Read<Function> read_function(const Objects& objects, Address code) {
  const auto& layout = objects.layout().code;
  Function function;
  TRY_SET(const Address name, get(objects.memory(), code, layout.name));
  TRY_SET(const Address filename, get(objects.memory(), code, layout.filename));
  TRY_SET(function.name, objects.string(name));
  TRY_SET(function.file, objects.string(filename));
  TRY_SET(function.first_line, get(objects.memory(), code, layout.first_line));
  return function;
}

void find_sites(const Layout& layout, std::span<const std::byte> bytecode, Code& code) {
  const std::size_t units = bytecode.size() / 2;
  code.sites.resize(units + 2);
  if (layout.frame.rests_on_caches) code.sites[units].action = Action::Inert;  // A frame that has not started.
  std::size_t resumers = 0;
  // An instrumented opcode or `ENTER_EXECUTOR` hides the opcode that it replaces, and so the number of inline cache
  // entries after it. From there on, any unit may be an instruction or a cache entry.
  bool in_step = true;
  for (std::size_t unit = 0; unit < units;) {
    const auto opcode = load<std::uint8_t>(&bytecode[2 * unit]);
    const Action action = in_step || !layout.frame.rests_on_caches ? layout.action_of(opcode) : Action::Unknown;
    in_step = in_step && action != Action::Unknown;
    resumers += action == Action::Resumes || action == Action::Unknown ? 1 : 0;
    const std::size_t end = std::min(units, unit + (in_step ? layout.units_of(opcode) : 1));
    while (unit < end) code.sites[unit++].action = action;
  }
  code.resumes_in_one_place = resumers == 1;
}

Read<std::uint32_t> read_size(const Objects& objects, Address code, Field<std::int32_t> member) {
  TRY_SET(const std::int32_t words, get(objects.memory(), code, member));
  if (words < 0 || words > kMaxFrameWords) return fail(Fault::Malformed);
  return static_cast<std::uint32_t>(words) * std::uint32_t{kWord};
}

// From `co_stacksize`, and `co_framesize` or `co_nlocalsplus`.
Read<void> read_sizes(const Objects& objects, Code& code) {
  const Layout& layout = objects.layout();
  TRY_SET(code.stack_size, read_size(objects, code.address, layout.code.stack_words));
  TRY_SET(const std::uint32_t variables, read_size(objects, code.address, layout.code.variable_words));
  TRY_SET(const std::uint32_t whole, read_size(objects, code.address, layout.code.frame_words));
  code.frame_size = std::max(whole, layout.frame.header_size + variables + code.stack_size);
  return {};
}

// The part of the fingerprint that lies in the code object itself.
Read<void> fingerprint_members(const Objects& objects, Code& code) {
  const auto& layout = objects.layout().code;
  const std::uint32_t begin = layout.version ? layout.version.offset : layout.first_line.offset;
  const std::uint32_t end = layout.version ? layout.version.end() : layout.line_table.end();
  return code.fingerprint.add(objects.memory(), code.address + begin, end - begin);
}

Read<void> fingerprint_contents(const Objects& objects, Code& code) {
  const auto& layout = objects.layout().code;
  for (const auto member : {layout.name, layout.filename, layout.line_table, layout.bytecode_object}) {
    if (!member) continue;
    TRY_SET(const Address object, get(objects.memory(), code.address, member));
    const bool is_bytes = member.offset != layout.name.offset && member.offset != layout.filename.offset;
    TRY_SET(const Objects::Data data, is_bytes ? objects.bytes_data(object) : objects.string_data(object));
    TRY(code.fingerprint.add(objects.memory(), data.address, (std::min(data.length, kPage) + 1) * data.width));
  }
  return {};
}

}  // namespace

Read<void> Fingerprint::add(PageCache& memory, Address address, std::size_t size) {
  size = std::min(size, kPage);
  const std::byte* found = memory.view(address, size);
  if (found == nullptr) return fail(Fault::Unmapped);
  parts_.emplace_back(address, size);
  bytes_.insert(bytes_.end(), found, found + size);
  return {};
}

Read<std::vector<std::byte>> read_bytecode(const Objects& objects, Address code) {
  const auto& layout = objects.layout().code;
  TRY_SET(const Address object, get(objects.memory(), code, layout.bytecode_object));
  if (layout.bytecode_object) return objects.bytes(object);
  TRY_SET(const std::int64_t units, get(objects.memory(), code, layout.units));
  if (units <= 0) return fail(Fault::Malformed);
  if (static_cast<std::size_t>(units) > Code::kMaxUnits) return fail(Fault::TooLarge);
  return objects.memory().copy(code + layout.bytecode, 2 * static_cast<std::size_t>(units));
}

Read<Code> read_code(const Objects& objects, Address address) {
  const Layout& layout = objects.layout();
  PageCache& memory = objects.memory();
  if (!objects.has_type(address, "code")) return fail(Fault::Malformed);
  Code code;
  code.address = address;
  TRY(fingerprint_members(objects, code));

  // Pages that were cached before the code object was read may be older than its strings.
  memory.forget();
  if (!layout.code.version) TRY(fingerprint_contents(objects, code));
  TRY_SET(code.function, read_function(objects, address));
  TRY(read_sizes(objects, code));
  TRY_SET(const std::int32_t first_traceable, get(memory, address, layout.code.first_traceable));
  code.first_traceable = static_cast<std::uint32_t>(first_traceable);
  const std::uint32_t flags = get(memory, address, layout.code.flags).value_or(0);
  code.is_coroutine = (flags & kCoroutineFlags) != 0;
  code.is_resumable = (flags & (kCoroutineFlags | kGeneratorFlag)) != 0;
  TRY_SET(const std::vector<std::byte> bytecode, read_bytecode(objects, address));
  find_sites(layout, bytecode, code);
  code.name_object = objects.member(address, layout.code.short_name);
  TRY_SET(const Address line_table, get(memory, address, layout.code.line_table));
  TRY_SET(const std::vector<std::byte> line_bytes, objects.bytes(line_table));
  // CPython runs code whatever its `co_linetable` holds. So a malformed table only leaves the code without line
  // numbers.
  code.lines = LineTable::decode(layout.line_format, line_bytes, code.function.first_line, code.unit_count())
                   .value_or(LineTable());

  // If the code object is still alive, it kept its strings and tables alive while we read them.
  memory.forget();
  if (!code.fingerprint.matches(memory) || looks_freed(memory, layout, address)) return fail(Fault::Malformed);
  return code;
}

std::vector<Mention> read_mentions(const Objects& objects, const Code& code) {
  constexpr std::size_t kMaxItems = 1 << 16;
  const Layout& layout = objects.layout();
  const auto items_of = [&](Field<Address> member) {
    return objects.sequence(objects.member(code.address, member), kMaxItems).value_or(std::vector<Address>());
  };
  const std::vector<Address> names = items_of(layout.code.names);
  const std::vector<Address> constants = items_of(layout.code.constants);
  if (names.empty() && constants.empty()) return {};
  const std::vector<std::byte> bytecode = read_bytecode(objects, code.address).value_or(std::vector<std::byte>());
  std::vector<Mention> mentions;
  std::uint32_t index = 0;
  for (std::uint32_t unit = 0; unit < std::min<std::size_t>(code.unit_count(), bytecode.size() / 2);) {
    const auto opcode = load<std::uint8_t>(&bytecode[2 * std::size_t{unit}]);
    const auto kind = static_cast<Argument>(layout.arguments[opcode]);
    index = index << 8 | load<std::uint8_t>(&bytecode[2 * std::size_t{unit} + 1]);
    if (kind == Argument::FlaggedName) index >>= 1;
    const bool is_name = kind == Argument::Name || kind == Argument::FlaggedName;
    if (is_name && index < names.size()) mentions.push_back({names[index], unit});
    if (kind == Argument::Constant && index < constants.size()) mentions.push_back({constants[index], unit});
    if (kind != Argument::Extension) index = 0;
    unit += static_cast<std::uint32_t>(layout.units_of(opcode));
  }
  return mentions;
}

}  // namespace pystack::python
