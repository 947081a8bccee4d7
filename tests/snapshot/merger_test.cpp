#include "snapshot/merger.h"

#include <elf.h>

#include <array>
#include <map>
#include <string>

#include "catch.h"
#include "fixtures/fake_python.h"

namespace pystack::test {
namespace {

using native::Stop;
using State = native::Threads::State;

constexpr Address kFunctionSize = 0x40;
constexpr std::string_view kEvaluator = "_PyEval_EvalFrameDefault";

// An ELF library of one page, which exports one function at the start of its code.
struct Library {
  static constexpr Address kCode = 0x400;

  Elf64_Ehdr header{};
  std::array<Elf64_Phdr, 2> segments{};
  std::array<Elf64_Dyn, 5> dynamic{};
  std::array<Elf64_Sym, 2> symbols{};
  std::array<std::uint32_t, 5> hash{1, 2, 1, 0, 0};  // One bucket, which holds symbol 1.
  std::array<char, 32> strings{};

  explicit Library(std::string_view exported) {
    std::copy_n(ELFMAG, SELFMAG, header.e_ident);
    header.e_ident[EI_CLASS] = ELFCLASS64;
    header.e_ident[EI_DATA] = ELFDATA2LSB;
    header.e_type = ET_DYN;
    header.e_machine = cpu::kElfMachine;
    header.e_phoff = offsetof(Library, segments);
    header.e_phentsize = sizeof(Elf64_Phdr);
    header.e_phnum = 2;
    segments[0] = {PT_LOAD, PF_R | PF_X, 0, 0, 0, kPage, kPage, kPage};
    constexpr Address kDynamic = offsetof(Library, dynamic);
    segments[1] = {PT_DYNAMIC, PF_R, kDynamic, kDynamic, kDynamic, sizeof dynamic, sizeof dynamic, kWord};
    dynamic[0] = {DT_SYMTAB, {offsetof(Library, symbols)}};
    dynamic[1] = {DT_HASH, {offsetof(Library, hash)}};
    dynamic[2] = {DT_STRTAB, {offsetof(Library, strings)}};
    dynamic[3] = {DT_STRSZ, {sizeof strings}};
    symbols[1] = {1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, kCode, kFunctionSize};
    std::ranges::copy(exported, strings.begin() + 1);
  }
};

struct Mappings final : NativeView {
  [[nodiscard]] Read<std::vector<Mapping>> mappings() const override { return all; }
  std::span<const ThreadStatus> poll_threads(bool /*with_runnable*/) override { return {}; }
  std::optional<ThreadStatus> status_of(Pid /*tid*/) override { return std::nullopt; }
  [[nodiscard]] std::optional<cpu::Registers> registers_of(Pid /*tid*/) const override { return std::nullopt; }
  [[nodiscard]] std::string name_of(Pid /*tid*/) const override { return {}; }
  [[nodiscard]] Pid own_pid() const override { return 100; }

  std::vector<Mapping> all;
};

// A thread in `main`, in a process with libpython, libc and some JIT code. The test says what its native frames are.
class Process : public FakePython {
 public:
  // Without `has_entry_frames`, the frames are as in 3.11, and do not show where they lie on the C stack.
  explicit Process(bool has_entry_frames = true) {
    if (!has_entry_frames) {
      layout.frame.is_entry = {75};
      target.put(main.address, layout.frame.previous, 0);
      target.put(main.address, layout.frame.is_entry, 1);
    }
    map({"eval", "py_call", "py_work"}, kEvaluator);
    map({"start", "qsort", "read"}, "start");
    map({"jit"}, {});
    code_.refresh();
    native.state = State::Fresh;
    native.stack.stop = Stop::Outermost;
  }

  // Has the innermost Python frame call `name` through C. Returns the address of the entry frame, if there is one.
  Address call_back(const std::string& name) {
    const Address caller = thread.frames.back().address;
    const FakeFrame frame = call_through_c(thread, add_code(name));
    if (layout.frame.is_entry) {
      target.put(frame.address, layout.frame.previous, caller);
      target.put(frame.address, layout.frame.is_entry, 1);
      return 0;
    }
    PageCache memory(target);
    return get(memory, frame.address, layout.frame.previous).value_or(0);
  }

  // Adds an innermost native frame, in whose part of the C stack `entry` lies.
  native::NativeFrame& push(const std::string& function, Address entry = 0) {
    const Address start = functions_.at(function);
    // The fake libraries have no unwind tables, so what the unwinder would have learned is filled in here.
    auto& info = const_cast<native::AddressInfo&>(*code_.find(start + 8, true));
    info.function_start = start;
    info.row.emplace().cfa_offset = static_cast<std::int64_t>(start % kPage);
    names_[code_.locate(info)] = function;
    std::vector<native::NativeFrame>& frames = native.stack.frames;
    return *frames.insert(frames.begin(), {&info, start + 8, entry, entry == 0 ? 0 : entry + kWord, false});
  }

  // Python frames stand in brackets.
  std::string merge(bool has_state = true, bool is_exiting = false) {
    sample(thread);
    std::vector<const python::Thread*> states;
    if (has_state) states.push_back(&reader_of(thread));
    std::string text;
    roles.clear();
    for (const MergedFrame& frame : merger_.merge(&native, states, is_exiting)) {
      text += text.empty() ? "" : " ";
      if (frame.python != nullptr) {
        text += '[' + frame.python->code->function.name + ']';
      } else if (frame.marker != nullptr) {
        text += frame.marker;
      } else {
        text += names_.at(frame.native.location);
        roles.push_back(frame.native.role);
      }
    }
    return text;
  }

  void collect_from(Address frame) {
    target.put(interpreter + layout.collector.offset, layout.collector.collecting, 1);
    target.put(interpreter + layout.collector.offset, layout.collector.frame, frame);
  }

  FakeThread& thread = add_thread();
  FakeFrame main = call(thread, add_code("main"));
  native::Threads::Thread native;
  std::vector<Role> roles;  // Of the native frames of the last `merge`.

 private:
  // Without an `exported` name, the code is a JIT's.
  void map(const std::vector<std::string>& functions, std::string_view exported) {
    const Address start = target.allocate(kPage);
    if (!exported.empty()) target.put(start, Library(exported));
    view_.all.push_back({start, start + kPage, 0, exported.empty() ? 0 : start, std::string(exported), true});
    Address next = start + Library::kCode;
    for (const std::string& name : functions) functions_[name] = std::exchange(next, next + kFunctionSize);
  }

  Mappings view_;
  native::Catalog catalog_;
  native::CodeMap code_{target, view_, catalog_};
  Merger merger_{code_};
  std::map<std::string, Address> functions_;
  std::map<native::LocationId, std::string> names_;
};

}  // namespace

TEST_CASE("Python frames follow the call of the evaluator that runs them") {
  Process process(GENERATE(true, false));
  process.call(process.thread, process.add_code("sort"));
  const Address entry = process.call_back("compare");
  process.push("start");
  process.push("eval", process.thread.entry);
  process.push("qsort");
  process.push("py_call");
  process.push("eval", entry);
  process.push("py_work");
  CHECK(process.merge() == "start eval [main] [sort] qsort py_call eval [compare] py_work");
  CHECK(process.roles ==
        std::vector{Role::Other, Role::Evaluator, Role::Other, Role::CallsPython, Role::Evaluator, Role::Interpreter});
}

TEST_CASE("an entry frame picks its evaluator among several") {
  Process process;
  process.push("eval");
  process.push("eval", process.thread.entry);
  process.push("eval");
  CHECK(process.merge() == "eval eval [main] eval");
}

TEST_CASE("without entry frames, a spare evaluator is the innermost only in a thread that runs") {
  Process process(false);
  process.push("eval");
  process.push("eval");
  CHECK(process.merge() == "eval eval [main]");
  process.native.status.running = true;
  CHECK(process.merge() == "eval [main] eval");
}

TEST_CASE("Python frames whose evaluator was not reached come before the break") {
  Process process(GENERATE(true, false));
  process.push("eval", process.call_back("callback"));
  process.push("read");
  process.native.stack.stop = Stop::NoRule;
  CHECK(process.merge() == "[main] <native stack breaks: no unwind information> eval [callback] read");
  process.native.stack.stop = Stop::Outermost;
  CHECK(process.merge() == "[main] <Python frames above are out of place> eval [callback] read");
}

TEST_CASE("a marker stands for native frames that were not read") {
  Process process;
  process.push("eval", process.thread.entry);
  process.native.state = State::Unpaused;
  CHECK(process.merge() == "[main] <no native frames: thread not paused>");
  process.native.state = State::Unstable;
  CHECK(process.merge() == "[main] <no native frames: thread moved>");
}

TEST_CASE("scanned frames, unknown code and CPython's JIT are marked") {
  Process process;
  process.push("eval", process.thread.entry);
  SECTION("a scan") {
    process.push("qsort").was_scanned = true;
    process.push("read").was_scanned = true;
    CHECK(process.merge() == "eval [main] <found by a scan of the stack> qsort read");
  }
  SECTION("a jump to where no code is") {
    process.push("read").info = nullptr;
    CHECK(process.merge() == "eval [main] <unknown code>");
  }
  SECTION("nameless code that the evaluator called") {
    process.push("jit");
    CHECK(process.merge() == "eval [main] <JIT: approximate line> jit");
    CHECK(process.roles.back() == Role::CompiledPython);
  }
  SECTION("nameless code that calls the evaluator") {
    process.push("jit");
    process.push("eval", process.call_back("callback"));
    CHECK(process.merge() == "eval [main] jit eval [callback]");
    CHECK(process.roles[1] == Role::Stub);
  }
}

TEST_CASE("the collector's marker comes before its native frames and its finalizers") {
  Process process(GENERATE(true, false));
  process.collect_from(process.main.address);
  process.push("eval", process.thread.entry);
  process.push("py_work");
  CHECK(process.merge() == "eval [main] <GC> py_work");
  process.push("eval", process.call_back("__del__"));
  CHECK(process.merge() == "eval [main] <GC> py_work eval [__del__]");
}

TEST_CASE("the shutdown's marker is the root of the native frames too") {
  Process process;
  process.target.put(process.interpreter, process.layout.interpreter.finalizing, 1);
  process.push("start");
  SECTION("under a handler") {
    process.push("eval", process.thread.entry);
    CHECK(process.merge() == "<shutdown> start eval [main]");
    process.native.state = State::Unpaused;
    CHECK(process.merge() == "<shutdown> [main] <no native frames: thread not paused>");
  }
  SECTION("in a collection without Python frames") {
    process.target.put(process.main.address, process.layout.frame.executable, 0);
    process.target.put(process.thread.state, process.layout.thread.frame, process.thread.entry);
    process.target.put(process.thread.state, process.layout.thread.state, 0);
    process.target.put(process.gil, process.layout.gil.locked, 0);
    process.collect_from(process.thread.entry);
    process.push("py_work");
    CHECK(process.merge() == "<shutdown> <GC> start py_work");
  }
  SECTION("when the thread state is gone") {
    CHECK(process.merge(false, true) == "<shutdown> start");
    CHECK(process.merge(false, false) == "start");
  }
}

}  // namespace pystack::test
