#include "cli/commands/incident_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "base/json_writer.h"
#include "base/text.h"
#include "base/warning.h"
#include "dump/diagnosis/findings.h"
#include "dump/render/dump_json.h"
#include "dump/render/dump_text.h"
#include "platform/kernel_views.h"
#include "platform/privileges.h"
#include "watch/memory_recording.h"

namespace pystack::cli {
namespace {

using Reason = watch::Trigger::Reason;
using Path = std::filesystem::path;

constexpr Duration kLook = std::chrono::milliseconds(500);

std::vector<std::string> profiles_in(const Path& folder) {
  return {(folder / "profile.pb.gz").string(), (folder / "report.html").string()};
}

std::vector<std::string> memory_profiles_in(const Path& folder) {
  return {(folder / "memory.pb.gz").string(), (folder / "memory.html").string()};
}

// Such as "20270104T031209Z-death-4250", which is all that --keep may remove.
bool is_incident(const Path& folder) {
  constexpr std::size_t kEndOfTime = 15;
  const std::string name = folder.filename().string();
  std::error_code ignored;
  return name.find_first_not_of("0123456789T") == kEndOfTime && name.substr(kEndOfTime).starts_with("Z-") &&
         !is_symlink(folder, ignored) && exists(folder / "incident.json", ignored);
}

Result<void> write_file(const Path& path, const std::function<void(std::ostream&)>& content) {
  TRY_SET(const auto file, platform::prepare_output(path.string()));
  return file->write(content);
}

void write_summary(const PendingIncident& incident, const Verdict& verdict, std::ostream& out) {
  const watch::Trigger& trigger = incident.trigger;
  JsonWriter json(out);
  json.begin_object();
  json.member("reason", name_of(trigger.reason));
  json.member("pid", trigger.pid);
  json.member("signal", trigger.ending.signal);
  json.member("status", trigger.ending.status);
  json.member("time", incident.time);
  json.member("host", platform::host_name());
  json.member("resident_bytes", trigger.resident_memory);
  json.member("summary", verdict.lines[0].text);
  json.end_object();
}

// The first line is the cause where the dump has found one, and otherwise what has triggered the incident.
void add_trigger(const watch::Trigger& trigger, const WaitNetwork& network, Verdict& verdict) {
  if (trigger.reason == Reason::Death) {
    const Statement last{Statement::Form::Doing, ". Last seen: ", {{network.all().data(), trigger.culprit}}};
    verdict = {Verdict::Status::Suspect,
               {{trigger.sentence + (network.all()[0].size() > 0 ? last.text() : ". No stack of it was read"), true}}};
  } else if (trigger.reason == Reason::Stuck && !verdict.cause.empty()) {
    verdict.lines.push_back({trigger.sentence});
  } else if (!trigger.sentence.empty()) {
    verdict.lines.insert(verdict.lines.begin(), {trigger.sentence, true});
  }
}

}  // namespace

Result<Outputs> IncidentWriter::prepare(const std::string& folder) {
  const platform::WithoutFileCapabilities as_caller;
  Path path;
  for (const Path& part : Path(folder)) {
    std::error_code ignored;
    path /= part;
    if (!exists(path, ignored)) TRY(platform::create_folder(path.string()));
  }
  return Outputs::prepare(profiles_in(folder), "");
}

IncidentWriter::IncidentWriter(const WatchOptions& options, const Session& session, const Outputs& outputs)
    : options_(options), session_(session), outputs_(outputs), causes_(options.last), hook_(options.hook) {
  const platform::WithoutFileCapabilities as_caller;
  std::vector<std::string> earlier;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(options.folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (is_incident(entry->path())) earlier.push_back(entry->path().string());
  }
  std::ranges::sort(earlier);
  for (std::string& path : earlier) hook_.add_earlier(std::move(path));
}

std::vector<Dump> IncidentWriter::dumps_for(PendingIncident& incident) const {
  const Secrets secrets = options_.session.recorder.secrets;
  if (!incident.trigger.last_dump) {
    DumpTaker taker({.request = {.secrets = secrets},
                     .sources = !options_.session.no_source,
                     .look = kLook,
                     .heap = incident.trigger.reason == Reason::Memory},
                    [](const Error& error) { warn(error.message); });
    for (const Pid pid : incident.pids) taker.add_if_python(pid);
    return std::move(taker).finish();
  }
  std::vector<Dump> dumps{std::move(*incident.trigger.last_dump)};
  dumps[0].host = platform::host_name();
  dumps[0].time = incident.time;
  session_.sources().fill(dumps[0], std::make_shared<SourceTexts>(secrets, 0));
  return dumps;
}

Result<std::string> IncidentWriter::create_folder_for(const PendingIncident& incident) const {
  std::string time = incident.time;
  std::erase_if(time, [](char next) { return next == '-' || next == ':'; });
  const std::string name = fmt::format("{}-{}-{}", time, name_of(incident.trigger.reason), incident.trigger.pid);
  for (int count = 1;; ++count) {
    std::string path = (Path(options_.folder) / (count == 1 ? name : fmt::format("{}-{}", name, count))).string();
    TRY_SET(const bool is_new, platform::create_folder(path));
    if (is_new) return path;
  }
}

// `incident.json` comes last, so a folder that has it is complete. On a full disk the small files may still fit.
Result<void> IncidentWriter::write_files(const PendingIncident& incident, const WaitNetwork& network,
                                         const Verdict& verdict) {
  const platform::WithoutFileCapabilities as_caller;
  TRY_SET(const Path folder, create_folder_for(incident));
  TRY(write_file(folder / "dump.txt", [&](std::ostream& out) {
    write_dump_text(network, verdict, {}, out);
    if (network.named().empty()) out << verdict.lines[0].text << '\n';
  }));
  TRY(write_file(folder / "dump.json", [&](std::ostream& out) { write_dump_json(network, verdict, out); }));
  Profile profile = watch::History::joined(incident.history);
  const Recording recording = profile.recording;
  Outputs outputs = outputs_.renamed(profiles_in(folder));
  Result<void> written = session_.write(std::move(profile), outputs);
  if (incident.memory) {
    outputs = outputs_.renamed(memory_profiles_in(folder));
    written = written.and_then([&] { return session_.write(*incident.memory, outputs); });
  }
  TRY(write_file(folder / "incident.json", [&](std::ostream& out) { write_summary(incident, verdict, out); }));
  hook_.add({folder.string()}, recording);
  return written;
}

void IncidentWriter::write(PendingIncident incident) {
  // The process may not last long, so its memory is recorded while its heap is read.
  std::future<void> recording;
  if (incident.trigger.reason == Reason::Memory) {
    recording = platform::run_in_background(
        [&] { incident.memory = watch::record_memory(incident.trigger.pid, options_.session.recorder); });
  }
  const std::vector<Dump> dumps = dumps_for(incident);
  if (recording.valid()) recording.get();
  const WaitNetwork network(dumps);
  Verdict verdict = verdict_on(network, focus_of(incident.trigger, network));
  const watch::Trigger& trigger = incident.trigger;
  if (trigger.reason == Reason::Hung && verdict.status != Verdict::Status::Hung) return;  // It was killed meanwhile.
  const bool is_new = causes_.is_new(trigger, network, verdict, incident.when);
  add_trigger(trigger, network, verdict);
  if (!is_new && trigger.reason != Reason::Hung)
    std::cerr << fmt::format("{} {}. It is taken to have the cause of an earlier incident.\n", incident.time,
                             trigger.sentence);
  if (!is_new) return;
  std::cerr << fmt::format("{} {}\n", incident.time, verdict.lines[0].text);
  const Result<void> written = write_files(incident, network, verdict);
  if (!written) warn(written.error().message);
  ++(written ? written_ : failed_);
}

}  // namespace pystack::cli
