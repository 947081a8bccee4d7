#include "snapshot/instruction_finder.h"

#include "catch.h"
#include "fixtures/fake_python.h"

namespace pystack::test {
namespace {

constexpr Address kStack = 0x7000'0000;

// A thread in `main`, and a native frame of the evaluator that has made a call.
struct Evaluating : FakePython {
  Evaluating() {
    call(thread, add_code("main"));
    sample(thread);
    frame = reader_of(thread).chain().frames().back();
    PageCache memory(target);
    number = finder.add(frame, python::Objects(layout, memory));
    evaluator.pc = target.allocate(kPage);
    evaluator.sp = kStack;
  }

  std::optional<InstructionFinder::Found> find() {
    native::StackCopy copy;
    copy.assign(kStack, std::as_bytes(std::span(slots)));
    native::NativeStack stack;
    stack.frames = {native::NativeFrame{}, evaluator};
    return finder.find(finder.candidates_in(evaluator, stack, copy));
  }

  [[nodiscard]] Address next_instruction() const { return frame.words.instruction + 2; }

  FakeThread& thread = add_thread();
  python::ChainedFrame frame;
  InstructionFinder finder{target};
  InstructionFinder::CodeNumber number = 0;
  native::NativeFrame evaluator{};
  std::array<Address, 4> slots{};
};

}  // namespace

TEST_CASE("a register shows the instruction only once it has agreed with a Python stack") {
  Evaluating process;
  process.evaluator.saved[2] = process.next_instruction();
  CHECK_FALSE(process.find());
  process.finder.compare(process.evaluator, process.frame);
  const auto found = process.find();
  REQUIRE(found);
  CHECK(found->number == process.number);
  CHECK(found->instruction.unit == process.frame.unit);

  std::swap(process.evaluator.saved[2], process.evaluator.saved[3]);
  CHECK_FALSE(process.find());
}

TEST_CASE("a stack slot shows the instruction only if it is loaded after the call") {
  Evaluating process;
  process.target.put(process.evaluator.pc, std::array<std::uint8_t, 5>{0x4C, 0x8B, 0x54, 0x24, 0x10});  // r10, [rsp+16]
  process.slots[1] = process.next_instruction();
  CHECK_FALSE(process.find());
  process.slots[2] = process.next_instruction();
  CHECK(process.find().has_value() == !cpu::kHasLinkRegister);
}

}  // namespace pystack::test
