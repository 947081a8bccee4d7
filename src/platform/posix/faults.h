#pragma once

// The signals that report a crash: SIGSEGV, SIGABRT and their like. They cannot be blocked and awaited as the others
// are, because the kernel runs no handler for a real fault whose signal is blocked.
namespace pystack::platform {

// From now on, such a signal from another process is only noted. A crash of our own still ends us. Call it once.
void catch_faults();

// The signal that was noted since the last call, or 0.
int take_sent_fault();

// Has `cleanup` called when we crash. It runs in a signal handler.
void on_crash(void (*cleanup)());

}  // namespace pystack::platform
