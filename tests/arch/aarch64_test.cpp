#include "arch/aarch64.h"

#include <random>

#include "arch/interrupted_call.h"
#include "catch.h"
#include "fixtures/fake_target.h"

namespace pystack::aarch64 {
namespace {

using Code = std::vector<std::uint32_t>;

constexpr std::uint32_t kSign = 0xD503233F;        // paciasp
constexpr std::uint32_t kCheck = 0xD50323BF;       // autiasp
constexpr std::uint32_t kPushRecord = 0xA9BD7BFD;  // stp x29, x30, [sp, #-48]!
constexpr std::uint32_t kSetRecord = 0x910003FD;   // mov x29, sp
constexpr std::uint32_t kPopRecord = 0xA8C37BFD;   // ldp x29, x30, [sp], #48
constexpr std::uint32_t kCall = 0xD63F0000;        // blr x0
constexpr std::uint32_t kReturn = 0xD65F03C0;
constexpr std::uint32_t kSystemCall = 0xD4000001;

Surroundings around(const Code& before, const Code& after = {}) {
  Surroundings code{};
  std::ranges::copy(std::as_bytes(std::span(after)), std::as_writable_bytes(std::span(code)).begin() + kBytesBefore);
  std::ranges::copy_backward(std::as_bytes(std::span(before)),
                             std::as_writable_bytes(std::span(code)).begin() + kBytesBefore);
  return code;
}

Prologue read(const Code& code) { return read_prologue(std::as_bytes(std::span(code))); }

TEST_CASE("aarch64: a signature is taken off a return address, however wide addresses are") {
  CHECK(without_signature(0x002AFFFF'8000'1234, 0xFFFF'9000'0FFF) == 0xFFFF'8000'1234);
  CHECK(without_signature(0x002AAAD5'8000'1234, 0x7F'9000'0FFF) == 0x55'8000'1234);
  CHECK(without_signature(0x400000, ~Address{0}) == 0x400000);
}

TEST_CASE("aarch64: calls are told from other instructions") {
  CHECK(call_before(around({0x97FFFFFC}), 0x5000) == 0x4FECU);  // bl .-16
  CHECK(call_before(around({kCall}), 0x5000) == 0U);
  CHECK(call_before(around({0xD73F0822}), 0x5000) == 0U);  // blraa x1, x2
  CHECK_FALSE(call_before(around({kCall}), 0x5002));
  for (const std::uint32_t other : {0x17FFFFFCU, 0xD61F0000U, kReturn})
    CHECK_FALSE(call_before(around({other}), 0x5000));
}

TEST_CASE("aarch64: an entry of the PLT names its pointer, and has no frame") {
  // adrp x16, .+0x1F000; ldr x17, [x16, #8]; add x16, x16, #8; br x17
  const Surroundings entry = around({}, {0xF00000F0, 0xF9400611, 0x91002210, 0xD61F0220});
  CHECK(pointer_of_stub(entry, 0x10560) == 0x2F008);
  CHECK(frame_at_exit(entry).value().size == 0);
  CHECK(pointer_of_stub(around({}, {kPushRecord, kSetRecord}), 0x10560) == 0);
}

TEST_CASE("aarch64: the way out of a function or a handler is known without a table") {
  CHECK(frame_at_exit(around({}, {0x910183FF, kCheck, kReturn})).value().size == 96);  // add sp, sp, #96
  CHECK_FALSE(frame_at_exit(around({}, {kPopRecord, kReturn})));
  CHECK(signal_context(around({}, {0xD2801168, kSystemCall})) == 312);  // mov x8, #139
  CHECK_FALSE(signal_context(around({}, {0xD28007E8, kSystemCall})));   // mov x8, #63
}

TEST_CASE("aarch64: a prologue tells the size of its frame") {
  const Prologue usual = read({kSign, kPushRecord, kSetRecord, 0xA90153F3, kCall});  // stp x19, x20, [sp, #16]
  CHECK(usual.is_complete);
  CHECK(usual.size == 48);
  CHECK(usual.frame_pointer == 48);
  CHECK(std::vector{usual.saved[29], usual.saved[30], usual.saved[19], usual.saved[20]} ==
        std::vector<std::int64_t>{48, 40, 32, 24});
  const Prologue left = read({kPushRecord, kSetRecord, kCall, kPopRecord});
  CHECK((left.is_complete && left.size == 0 && left.frame_pointer == 0 && left.saved[30] == 0));
  CHECK(read({kPushRecord, kSetRecord, 0xCB2063FF}).may_grow);  // sub sp, sp, x0
  CHECK_FALSE(read({kCall}).is_complete);                       // It has lost its return address.
  CHECK_FALSE(read({0x14000001}).is_complete);                  // b .+4
}

TEST_CASE("aarch64: no code gives a frame of negative size") {
  std::mt19937 random(7);
  const Code usual{kSign, kPushRecord, kSetRecord, kPopRecord, kCall, 0xD10183FF, 0x910183FF};
  for (int round = 0; round < 5000; ++round) {
    Code code(1 + random() % 8);
    for (std::uint32_t& word : code)
      word = usual[random() % usual.size()] ^ (random() % 2 == 0 ? 0 : 1U << random() % 32);
    const Prologue prologue = read(code);
    REQUIRE(prologue.size >= 0);
    REQUIRE(std::ranges::min(prologue.saved) >= 0);
  }
}

TEST_CASE("aarch64: the code at a dumped thread tells its call") {
  constexpr std::uint64_t kWrite = 64;
  test::FakeTarget target;
  const Address call = target.allocate(kPage) + 4;
  target.write(call, std::as_bytes(std::span(&kSystemCall, 1)));
  const auto call_at = [&](Address pc, std::int64_t first) {
    LinuxRegisters words{static_cast<std::uint64_t>(first), 0x1000, 100};
    words[8] = kWrite;
    words[kProgramCounter] = pc;
    return interrupted_linux_call(words, target.memory_reader());
  };
  const SystemCall restarted = call_at(call, 5).value().value();
  CHECK((restarted.number == kWrite && restarted.arguments[0] == 5 && restarted.arguments[2] == 100));
  for (const std::int64_t cut_short : {-4, 99}) {
    CHECK(static_cast<int>(call_at(call + 4, cut_short).value().value().arguments[0]) < 0);
  }
  CHECK_FALSE(call_at(call + 4, 100).value());
  CHECK_FALSE(call_at(call + 8, -4).value());
  CHECK_FALSE(call_at(8, 0));
}

}  // namespace
}  // namespace pystack::aarch64
