#pragma once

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

// To be called first. It readies the standard streams, and keeps the files that we open off the numbers of closed ones.
// On Windows it does not return in a process that this program has started as its keeper.
void prepare_descriptors();

// Tunes the allocator for a program that builds one large result and ends. To be called before any thread starts.
void expect_burst_of_allocations();

std::unique_ptr<ProcessTree> process_tree();

FileAccess file_access();

// Runs a job that may never return, as when it reads a file system that hangs. Gives false if it is still running after
// `limit`, on a thread of its own: so it must own all that it uses.
bool run_within(Duration limit, std::function<void()> job);

// Runs a job beside the sampling, on a thread that takes no signal.
std::future<void> run_in_background(std::function<void()> job);

// The clock of a recording. From its creation on, the signals that would end this process end only the recording.
class Supervisor : public Clock {
 public:
  // Starts the command with our stdin, stdout and stderr. Under sudo it runs as the
  // user who called sudo. Each signal that would end us reaches it once.
  virtual Result<Pid> launch(const std::vector<std::string>& command) = 0;

  // Runs a job that may block, such as a write to a pipe. Signals still reach the command meanwhile. Once we have
  // had one and the job has taken some seconds, the user is told that the next one ends this process.
  virtual void run_interruptibly(const std::function<void()>& job) = 0;

  // Runs the program's last job, which waits until our output has been read. Nothing is at stake any more, so one
  // signal, now or earlier, is enough: if the job is then not done soon, this process ends with `status`.
  virtual void wait_for_readers(const std::function<void()>& job, int /*status*/) { run_interruptibly(job); }

  // Whether the user has asked, since the last call, for what was sampled so far: by SIGUSR1.
  virtual bool take_request_to_write() = 0;

  // The launched command's exit status, or 128 + its signal.
  virtual int wait_for_command() = 0;
};

std::unique_ptr<Supervisor> supervisor();

// A file to be written at the end of a recording. What is there stays as it is until the new content is whole.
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

// Whether a second write there would replace the first, as it does not in a stream or a device.
bool can_be_rewritten(const std::string& path);

// Fails now if the file could not be written later. Under sudo, the user who called it owns the file.
// Once stdout is taken for this, whatever else would go there, as from a launched command, goes to stderr.
Result<std::unique_ptr<OutputFile>> prepare_output(const std::string& path);

// Runs a line of the shell's, with `argument` as its `$1` and each "NAME=value" of `variables` in its environment. It
// has no input, prints to our stderr, and is out of the reach of Ctrl-C. Under sudo it runs as the user who called
// sudo. After `limit` it is killed, with all that it started. A failure says only what happened: "ended with status 7".
Result<void> run_shell_line(const std::string& line, const std::string& argument,
                            const std::vector<std::string>& variables, Duration limit);

// A function that gets the debug file with a build id from the servers that the user's environment names, or gives
// null.
Result<std::function<File(const std::string&)>> debug_file_server();

// Whether stderr is a terminal on which we are in the foreground.
bool shows_progress();

// Whether stdout is a terminal, and the user has not asked for plain text.
bool shows_colour();

}  // namespace pystack::platform
