#pragma once

#include <map>
#include <span>
#include <stdexcept>
#include <string_view>

// Each function takes any bytes. It may neither crash nor take long, and throws if it sees a wrong result.
namespace pystack::fuzz {

using Input = std::span<const std::byte>;
using Targets = std::map<std::string_view, void (*)(Input)>;

void collapsed(Input input);
void pprof(Input input);
void pstats(Input input);
void speedscope(Input input);
void saved_dump(Input input);
void core(Input input);
void line_table(Input input);

void elf(Input input);
void pe(Input input);
void pdb(Input input);
void macho(Input input);
void symbols(Input input);
void unwind_rules(Input input);
void jit_records(Input input);

// Those that need nothing but their input.
inline const Targets kPlainTargets{{"collapsed", collapsed},
                                   {"pprof", pprof},
                                   {"pstats", pstats},
                                   {"speedscope", speedscope},
                                   {"saved_dump", saved_dump},
                                   {"core", core},
                                   {"line_table", line_table},
                                   {"elf", elf},
                                   {"pe", pe},
                                   {"pdb", pdb},
                                   {"macho", macho},
                                   {"symbols", symbols},
                                   {"unwind_rules", unwind_rules},
                                   {"jit_records", jit_records}};

// These read the processes that PYSTACK_FUZZ_PIDS names. The input says how their memory is to look different.
void offsets(Input input);
void walk(Input input);
void objects(Input input);
void heap(Input input);
void tasks(Input input);

inline void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

}  // namespace pystack::fuzz
