#pragma once

// The signals that report a crash: SIGSEGV, SIGABRT and their like. They cannot be blocked and awaited as the others
// are, because the kernel runs no handler for a real fault whose signal is blocked.
namespace pystack::platform {

// Installs handlers that merely note such a signal if another process sent it. A real crash still ends us. Call it
// once.
void catch_faults();

// The signal that was noted since the last call, or 0.
int take_sent_fault();

// Registers a function to call when we crash. It runs in a signal handler.
void on_crash(void (*cleanup)());

}  // namespace pystack::platform
