#include "corefile/arguments.h"

namespace pystack::corefile {
namespace {

constexpr std::size_t kMaxArgumentSize = 128 << 10;  // As in the kernel.
constexpr std::size_t kSizeInNotes = 79;
constexpr std::size_t kMaxWordsSearched = 1 << 14;

// On the initial stack, below the AT_RANDOM bytes, lie the auxiliary vector, envp, a null, argv and argc. This searches
// downwards, and returns the address of argv, or 0.
Address find_argument_list(const DumpedMemory& memory, const Notes& notes) {
  Address address = notes.random_bytes - notes.random_bytes % kWord;
  std::uint64_t pointers = 0;
  bool after_null = false;
  for (std::size_t count = 0; count < kMaxWordsSearched; ++count, address -= kWord) {
    const std::optional<Address> word = memory.word(address - kWord);
    if (!word) break;
    if (after_null && pointers > 0 && *word == pointers) return address;
    if (*word > notes.random_bytes && *word < notes.started_as) {
      ++pointers;
    } else {
      pointers = 0;
      after_null = *word == 0;
    }
  }
  return 0;
}

}  // namespace

// Never returns part of an argument: in a truncated URL, the password could not be recognized and masked.
std::vector<std::string> read_arguments(const DumpedMemory& memory, const Notes& notes) {
  std::vector<std::string> arguments;
  for (Address slot = find_argument_list(memory, notes); slot != 0 && arguments.size() <= kMaxCommandLine;
       slot += kWord) {
    const Address argument = memory.word(slot).value_or(0);
    if (argument == 0) break;
    arguments.push_back(memory.text(argument, kMaxArgumentSize));
  }
  if (!arguments.empty()) return arguments;
  if (notes.arguments.size() < kSizeInNotes) return {notes.arguments};
  return {notes.arguments.substr(0, notes.arguments.rfind(' ') + 1) + "…"};
}

}  // namespace pystack::corefile
