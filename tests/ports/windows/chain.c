// A chain of calls with frames of several kinds, one of them made at run time. The last link asks Windows's own
// unwinder for the stack, and sleeps.
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>

#define LINK __declspec(dllexport) __attribute__((noinline, noclone))

// A line for each frame, innermost first: the module, and where in it the function starts.
__declspec(dllexport) char truth[1 << 16];
__declspec(dllexport) volatile int has_truth;

static void describe(void* const* addresses, int count) {
  char* end = truth;
  for (int index = 0; index < count; ++index) {
    DWORD64 base = 0;
    const RUNTIME_FUNCTION* entry = RtlLookupFunctionEntry((DWORD64)addresses[index] - 1, &base, NULL);
    if (entry == NULL) continue;
    for (const BYTE* info; (info = (const BYTE*)base + entry->UnwindData)[0] & UNW_FLAG_CHAININFO << 3;) {
      entry = (const RUNTIME_FUNCTION*)(info + 4 + (info[2] + 1) / 2 * 4);
    }
    char path[MAX_PATH] = "";
    const int is_module = GetModuleFileNameA((HMODULE)base, path, sizeof path) != 0;
    end += sprintf(end, "%s %#lx\n", is_module ? strrchr(path, '\\') + 1 : "[jit]", entry->BeginAddress);
  }
  has_truth = 1;
}

LINK int last(volatile char* bytes) {
  void* addresses[200];
  describe(addresses, RtlCaptureStackBackTrace(0, 200, addresses, NULL));
  Sleep(INFINITE);
  return bytes[0];
}

LINK int large(volatile char* bytes) {
  volatile char room[600000];
  room[0] = bytes[0];
  return last(room) + 1;
}

LINK int dynamic(int size) { return large(alloca(size)) + size; }

// Calls `dynamic` from code that only its registered table can unwind: it has no frame pointer, and its frame holds a
// return address that is dead.
LINK int through_jit(int size) {
  static const BYTE code[] = {0x53,                          // push rbx
                              0x48, 0x83, 0xEC, 0x30,        // sub rsp, 0x30
                              0x48, 0x8B, 0x44, 0x24, 0x38,  // mov rax, [rsp + 0x38]
                              0x48, 0x89, 0x44, 0x24, 0x20,  // mov [rsp + 0x20], rax
                              0xFF, 0xD2,                    // call rdx
                              0x48, 0x83, 0xC4, 0x30, 0x5B, 0xC3};
  static const BYTE info[] = {1, 5, 2, 0, 5, 0x52, 1, 0x30};
  BYTE* page = VirtualAlloc(NULL, 4096, MEM_COMMIT | MEM_RESERVE, PAGE_EXECUTE_READWRITE);
  memcpy(page + 0x100, code, sizeof code);
  memcpy(page + 0x40, info, sizeof info);
  *(RUNTIME_FUNCTION*)page = (RUNTIME_FUNCTION){0x100, 0x100 + sizeof code, 0x40};
  RtlAddFunctionTable((RUNTIME_FUNCTION*)page, 1, (DWORD64)page);
  return ((int (*)(int, int (*)(int)))(page + 0x100))(size, dynamic) + 1;
}
