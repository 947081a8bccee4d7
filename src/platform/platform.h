#pragma once

#include <cstdio>
#include <functional>
#include <future>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "base/result.h"
#include "target/file_access.h"
#include "target/host.h"

// What each operating system provides, in a folder of its own.
namespace pystack::platform {

// Call this first. It prepares the standard streams, and makes sure that no file we open gets the descriptor of a
// closed one. On Windows it does not return in the watchdog process (see windows/watchdog.h).
void prepare_descriptors();

// Tunes the allocator for a program that builds one large result and ends. To be called before any thread starts.
void expect_burst_of_allocations();

std::unique_ptr<ProcessTree> process_tree();

Pid own_pid();

// Takes over a descriptor that our caller has opened for writing, so that no command inherits it. Returns a function
// that writes one line there, and closes it unless it is a standard stream.
Result<std::function<void()>> ready_notifier(int descriptor);

FileAccess file_access();

// Runs a job that may never return, such as a read of a hung file system. Returns false if the job is still running
// after `limit`. It then continues on a detached thread, so it must own everything that it uses.
bool run_within(Duration limit, std::function<void()> job);

// Runs a job on a new thread that has all signals blocked.
std::future<void> run_in_background(std::function<void()> job);

// The clock of a recording. From its creation on, the signals that would end this process end only the recording.
class Supervisor : public Clock {
 public:
  // Starts the command with our stdin, stdout and stderr. Under sudo it runs as the user who called sudo. Each signal
  // that would end us reaches the command exactly once. If `output` is not null, the command has no input, and writes
  // to that file.
  virtual Result<Pid> launch(const std::vector<std::string>& command, std::FILE* output) = 0;

  // Ends the launched command, if it still runs: with SIGTERM, and on Windows by force. One that has had a signal of
  // the user's first gets two seconds to end by that. Returns whether we ended it.
  virtual bool end_command() = 0;

  // Runs a job that may block, such as a write to a pipe, and keeps forwarding signals to the command. If we have
  // received a signal and the job takes more than two seconds, the user is told that the next signal ends this process.
  virtual void run_interruptibly(const std::function<void()>& job) = 0;

  // Runs the program's last job, which waits until our output has been read. The profile is safe by then, so one
  // signal, now or earlier, is enough: if the job does not finish soon after it, this process exits with `status`.
  virtual void wait_for_readers(const std::function<void()>& job, int /*status*/) { run_interruptibly(job); }

  // Whether SIGUSR1 has arrived since the last call. It asks for the samples so far to be written.
  virtual bool take_request_to_write() = 0;

  // Whether the user, or whoever runs us, has asked us to end.
  [[nodiscard]] virtual bool was_signalled() const { return false; }

  // The launched command's exit status, or 128 + its signal.
  virtual int wait_for_command() = 0;
};

std::unique_ptr<Supervisor> supervisor();

// A file to be written at the end of a recording. An existing file stays intact until the new content is complete.
class OutputFile {
 public:
  OutputFile() = default;
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  virtual ~OutputFile() = default;

  virtual Result<void> write(const std::function<void(std::ostream&)>& content) = 0;
};

// Whether the path is "-", or another name for our stdout.
bool names_stdout(const std::string& path);

// Whether a second write to this path would replace the first. False for streams and devices.
bool can_be_rewritten(const std::string& path);

// Checks now that the file can be written later. Under sudo, the file will belong to the user who called sudo. If the
// path names stdout, everything else that would go there, such as a launched command's output, goes to stderr from now
// on.
Result<std::unique_ptr<OutputFile>> prepare_output(const std::string& path);

// Runs a shell command with `argument` as its `$1` and each "NAME=value" of `variables` in its environment. It has no
// input, prints to our stderr, and does not receive Ctrl-C. Under sudo it runs as the user who called sudo. After
// `limit` it is killed, with its descendants. An error's message has no subject: "ended with status 7".
Result<void> run_shell_line(const std::string& line, const std::string& argument,
                            const std::vector<std::string>& variables, Duration limit);

// Returns a function that downloads the debug file for a build id from the servers in DEBUGINFOD_URLS, or gives null.
Result<std::function<File(const std::string&)>> debug_file_server();

// Why the kernel will not sample running threads for us, and the remedy. Returns nullopt if it will, and on the systems
// where we pause such threads instead.
std::optional<std::string> stack_sampling_refusal();

// Whether stderr is a terminal on which we are in the foreground.
bool shows_progress();

// Whether stdout is a terminal, and the user has not asked for plain text.
bool shows_colour();

}  // namespace pystack::platform
