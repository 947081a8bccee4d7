#pragma once

#include <string>
#include <vector>

#include "cli/commands/dump_taker.h"
#include "cli/commands/watch.h"
#include "watch/history.h"
#include "watch/known_causes.h"

namespace pystack::cli {

// A trigger, with what had to be taken at its instant.
struct PendingIncident {
  watch::Trigger trigger;
  std::vector<Pid> pids;  // To dump, unless the trigger has its dump.
  watch::History::Periods history;
  Instant when;
  std::string time;
  std::optional<Profile> memory = {};  // Recorded just after the trigger, if that is one for memory.
};

// Writes the folders of incidents. It is used by one thread at a time, while sampling goes on.
class IncidentWriter {
 public:
  // The outputs in an incident's folder, with paths in `folder` itself. This creates that, and checks it.
  static Result<Outputs> prepare(const std::string& folder);

  IncidentWriter(const WatchOptions& options, const Session& session, const Outputs& outputs);

  // Writes nothing if its cause is known. A failure is reported as a warning, and counted.
  void write(PendingIncident incident);

  [[nodiscard]] std::size_t written() const { return written_; }
  [[nodiscard]] std::size_t failed() const { return failed_; }

 private:
  [[nodiscard]] std::vector<Dump> dumps_for(PendingIncident& incident) const;
  [[nodiscard]] Result<std::string> create_folder_for(const PendingIncident& incident) const;
  Result<void> write_files(const PendingIncident& incident, const WaitNetwork& network, const Verdict& verdict);

  const WatchOptions& options_;
  const Session& session_;
  const Outputs& outputs_;
  watch::KnownCauses causes_;
  RotationHook hook_;
  std::size_t written_ = 0;
  std::size_t failed_ = 0;
};

}  // namespace pystack::cli
