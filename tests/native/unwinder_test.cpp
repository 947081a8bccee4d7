#include "native/unwinder.h"

#include <dwarf.h>

#include <map>

#include "catch.h"
#include "fixtures/fake_target.h"
#include "image/elf/frame_table.h"
#include "native/expression.h"
#include "native/fixtures.h"

namespace pystack::native {
namespace {

using elf::FrameTable;
using test::from_hex;

constexpr const char* kKeepsFramePointer = "0e10 8602 0d06";
constexpr const char* kOutermost = "0710";

// Functions of 256 bytes, each of whose addresses follows a call, and a stack.
class Program final : public AddressResolver {
 public:
  Program() : bottom_(target_.allocate(kPage)) {}

  // Null instructions give a function without a table.
  Address function(const char* instructions, Address calls = 0) {
    const Address start = 0x1000 + 0x100 * functions_.size();
    AddressInfo& info = functions_[start];
    info.call = calls;
    info.function_start = start;
    if (instructions != nullptr)
      info.row = FrameTable::of_eh_frame(test::eh_frame(start, 0x100, instructions), 0).row_at(start);
    return start + 0x20;
  }

  AddressInfo& info(Address address) { return functions_.at(address / 0x100 * 0x100); }

  const AddressInfo* find(Address address, bool /*is_return*/) override {
    return functions_.contains(address / 0x100 * 0x100) ? &info(address) : nullptr;
  }

  [[nodiscard]] Address slot(std::size_t index) const { return bottom_ + kWord * index; }

  void fill(const std::vector<Address>& words) { target_.write(bottom_, std::as_bytes(std::span(words))); }

  const StackCopy& copy(std::size_t size = kPage) {
    copy_.read(target_, 0, bottom_, bottom_, bottom_ + size);
    return copy_;
  }

  std::vector<Address> unwind(Address pc, std::optional<Address> frame_pointer = 0, std::size_t size = kPage) {
    cpu::Registers registers = cpu::registers_at(pc, bottom_);
    if (frame_pointer) registers.set(cpu::kFramePointer, *frame_pointer);
    native::unwind(*this, registers, copy(size), !frame_pointer, stack);
    std::vector<Address> addresses;
    addresses.reserve(stack.frames.size());
    for (const NativeFrame& frame : stack.frames) addresses.push_back(frame.pc);
    return addresses;
  }

  NativeStack stack;

 private:
  test::FakeTarget target_;
  Address bottom_;
  std::map<Address, AddressInfo> functions_;
  StackCopy copy_;
};

TEST_CASE("unwind information that would cost libdw much memory counts as missing") {
  const auto has_row = [](const std::string& instructions) {
    return elf::FrameTable::of_eh_frame(test::eh_frame(0x1000, 0x100, instructions), 0).row_at(0x1010).has_value();
  };
  const auto times = [](int count, const std::string& instructions) {
    std::string all;
    while (count-- > 0) all += instructions;
    return all;
  };
  for (const std::string rule : {"05", "06", "07", "08", "09", "10", "11", "14", "15", "16", "2f"}) {
    INFO(rule);
    CHECK(has_row(rule + "ff01 00"));
    CHECK_FALSE(has_row(rule + "8002 00"));
  }
  CHECK(has_row(times(256, "0a")));
  CHECK_FALSE(has_row(times(257, "0a")));
  CHECK(has_row(times(1000, "0a 0b")));

  // An operand is no instruction, and hides none.
  for (const std::string before : {"01 0710000000000000", "02 07", "03 0700", "04 07000000", "1d 0700000000000000",
                                   "83 07", "0c 07 07", "0e 8707", "2e 07", "10 20 03 078002"}) {
    INFO(before);
    CHECK(has_row(before + "8002"));
    CHECK_FALSE(has_row(before + "07 8002"));
  }
}

TEST_CASE("a stack in the last page of the address space is copied as empty") {
  test::FakeTarget target;
  const Address end = ~Address{0} - kWord;
  StackCopy copy;
  copy.read(target, 0, end - kPage, end - kPage, end);
  CHECK(copy.part(0).begin == end);
  CHECK(copy.part(0).end == end);
  CHECK(target.reads == 3);
}

TEST_CASE("rules lead through frames with and without a frame pointer") {
  Program program;
  const Address leaf = program.function("0e18");
  const Address middle = program.function(kKeepsFramePointer);
  const Address first = program.function(kOutermost);
  program.fill({0, 0, middle, 0, 0, 0, first});
  CHECK(program.unwind(leaf, program.slot(5)) == std::vector{leaf, middle, first});
  CHECK(program.stack.stop == Stop::Outermost);

  SECTION("a short copy asks for more") {
    CHECK(program.unwind(leaf, program.slot(5), 4 * kWord) == std::vector{leaf, middle});
    CHECK(program.stack.stop == Stop::NeedsStack);
    CHECK(program.stack.wanted == program.slot(6));
  }
  SECTION("a blocked thread lacks the frame pointer, unless the prologue tells it") {
    CHECK(program.unwind(leaf, std::nullopt) == std::vector{leaf, middle});
    CHECK(program.stack.stop == Stop::NeedsRegister);
    program.info(middle).frame_size = 24;
    CHECK(program.unwind(leaf, std::nullopt) == std::vector{leaf, middle});
    program.info(middle).frame_size = 32;
    CHECK(program.unwind(leaf, std::nullopt) == std::vector{leaf, middle, first});
  }
  SECTION("a return to no code is reported") {
    program.fill({0, 0, 0x999999, 0, 0, 0, 0});
    CHECK(program.unwind(leaf) == std::vector{leaf});
    CHECK(program.stack.stop == Stop::UnknownCode);
    CHECK(program.stack.met_unknown);
  }
}

TEST_CASE("code without a table is left by its frame pointer or by a scan") {
  Program program;
  const Address bare = program.function(nullptr);
  const Address plain = program.function("0e10");
  const Address linked = program.function(kKeepsFramePointer);
  const Address first = program.function(kOutermost);

  SECTION("its own frame pointer needs no mark") {
    program.fill({0, 0, 0, plain, 0, first});
    CHECK(program.unwind(bare, program.slot(2)) == std::vector{bare, plain, first});
    CHECK_FALSE(program.stack.frames[0].was_scanned);
  }
  SECTION("its caller's frame pointer skips no frame") {
    program.fill({0, plain, 0, linked, 0, first});
    CHECK(program.unwind(bare, program.slot(4)) == std::vector{bare, plain, linked, first});
    CHECK(program.stack.frames[0].was_scanned);
  }
  SECTION("a dead call that ends at its own frame record is passed over") {
    program.fill({0, plain, 0, plain, 0, first});
    CHECK(program.unwind(bare, program.slot(2)) == std::vector{bare, plain, first});
  }
  SECTION("so is one that leads nowhere, and one of another function") {
    const Address calls_other = program.function("0e18", plain - 0x20);
    program.fill({plain, calls_other, 0, 0, plain, 0, first});
    CHECK(program.unwind(bare) == std::vector{bare, plain, first});
    CHECK(program.stack.frames[0].cfa == program.slot(5));
  }
  SECTION("a frame pointer that it has pushed is found again") {
    program.fill({0, program.slot(5), 0, linked, 0, 0, first});
    CHECK(program.unwind(bare, 12345) == std::vector{bare, linked, first});
  }
  SECTION("with no caller to be found, the stack breaks") {
    program.fill({plain});
    CHECK(program.unwind(bare) == std::vector{bare});
    CHECK(program.stack.stop == Stop::NoRule);
  }
}

TEST_CASE("a rule that makes no progress is cut") {
  Program program;
  const Address stuck = program.function("0e00 9000");
  program.fill({stuck});
  CHECK(program.unwind(stuck).size() < 16);
  CHECK(program.stack.stop == Stop::TooDeep);
}

TEST_CASE("the expression of the PLT depends on the place in the entry") {
  Program program;
  const Address entry = program.function("0f 0b 7708 8000 3f 1a 3b 2a 33 24 22");
  const Address first = program.function(kOutermost);
  const Address other = program.function(kOutermost);
  program.fill({first, other});
  CHECK(program.unwind(entry + 6).back() == first);
  CHECK(program.unwind(entry + 11).back() == other);
}

TEST_CASE("expressions compute, branch and fail") {
  Program program;
  program.fill({0x1122334455667788});
  const auto value = [&](Expression expression) {
    for (std::size_t index = 0; index < expression.size(); ++index) expression[index].position = 3 * index;
    return evaluate(expression, cpu::registers_at(1, program.slot(0)), 100, program.copy());
  };
  CHECK(value({{DW_OP_lit7}, {DW_OP_lit2}, {DW_OP_minus}}) == 5U);
  CHECK(value({{DW_OP_lit7}, {DW_OP_neg}, {DW_OP_lit2}, {DW_OP_div}, {DW_OP_abs}}) == 3U);
  CHECK(value({{DW_OP_lit1}, {DW_OP_lit2}, {DW_OP_lit3}, {DW_OP_rot}, {DW_OP_drop}, {DW_OP_swap}}) == 3U);
  CHECK(value({{DW_OP_breg7}, {DW_OP_deref_size, 2}, {DW_OP_call_frame_cfa}, {DW_OP_plus}}) == 0x7788U + 100);
  CHECK(value({{DW_OP_lit4}, {DW_OP_lit1}, {DW_OP_bra, 3}, {DW_OP_lit9}, {DW_OP_nop}}) == 4U);
  CHECK(value({{DW_OP_breg3}}).error().kind == RuleError::Kind::Register);
  CHECK(value({{DW_OP_lit8}, {DW_OP_deref}}).error().address == 8);
  CHECK_FALSE(value({{DW_OP_lit1}, {DW_OP_lit0}, {DW_OP_mod}}));
  CHECK_FALSE(value({{DW_OP_plus}}));
  CHECK_FALSE(value({{DW_OP_skip, 0xFFFD}}));
}

TEST_CASE("damaged tables and random stacks end in bounded, ordered frames") {
  std::mt19937 random(5);
  const test::Bytes sound =
      test::eh_frame(0x1000, 0x100, "0e20 8602 41 10 03 02 7708 16 0c 03 7700 06 0f 04 7710 30 22");
  int rows = 0;
  for (int round = 0; round < 3000; ++round) {
    Program program;
    const std::vector<Address> functions{program.function(""), program.function(nullptr), program.function("0e18"),
                                         program.function(kKeepsFramePointer), program.function(kOutermost)};
    const FrameTable table = FrameTable::of_eh_frame(test::damaged(sound, random), 0);
    program.info(functions[0]).row = table.row_at(functions[0]);
    rows += program.info(functions[0]).row ? 1 : 0;
    CHECK((table.covers(functions[0]) || !program.info(functions[0]).row));
    std::vector<Address> words(32);
    for (Address& word : words) word = random() % 2 == 0 ? functions[random() % 5] : program.slot(random() % 32);
    program.fill(words);
    program.unwind(functions[0], program.slot(random() % 32), 32 * kWord);
    const std::vector<NativeFrame>& frames = program.stack.frames;
    REQUIRE(frames.size() < 1000);
    for (std::size_t index = 1; index < frames.size(); ++index) REQUIRE(frames[index].sp == frames[index - 1].cfa);
  }
  CHECK(rows > 300);
}

TEST_CASE("calls are told from other instructions") {
  const auto call_in = [](std::string_view hex) {
    cpu::Surroundings code{};
    const test::Bytes bytes = from_hex(hex);
    std::memcpy(&code[cpu::kBytesBefore - bytes.size()], bytes.data(), bytes.size());
    return cpu::call_before(code, 0x5000);
  };
  CHECK(call_in("e8 f0ffffff") == 0x4FF0U);
  for (const char* call :
       {"ffd7", "41ffd3", "ff10", "ff5008", "ff1424", "ff542408", "ff1578563412", "ff942400010000"}) {
    CHECK(call_in(call) == 0U);
  }
  for (const char* other : {"ffe0", "ff50", "e9f0ffffff", "4889e5", "ffd7 90"}) CHECK_FALSE(call_in(other));
}

TEST_CASE("a prologue tells the size of its frame") {
  const auto read = [](std::string_view hex) { return cpu::read_prologue(from_hex(hex)); };
  const Prologue usual = read("f30f1efa 55 4889e5 4157 4989ff 53 488d7c2408 4881ec00010000 ffd7");
  CHECK(usual.is_complete);
  CHECK(usual.size == 8 + 3 * 8 + 256);
  CHECK(usual.frame_pointer == 16);
  CHECK(usual.saved[15] == 24);
  CHECK(usual.saved[3] == 32);
  CHECK(read("4883ec58 ffd7 4883c458").size == 8);
  CHECK(read("55 4889e5 ffd7 5d").frame_pointer == 0);
  CHECK(read("55 4889e5 f7e1 4883ec10").may_grow);
  for (const char* unclear : {"55 4883e4f0", "4889dc", "488d6424f8", "7402", "4883ec"})
    CHECK_FALSE(read(unclear).is_complete);
}

}  // namespace
}  // namespace pystack::native
