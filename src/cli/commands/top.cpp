#include "cli/commands/top.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <iostream>

#include "base/warning.h"
#include "cli/exit_status.h"
#include "formats/text/summary.h"
#include "platform/terminal.h"
#include "top/screen.h"

namespace pystack::cli {
namespace {

using namespace std::chrono_literals;

constexpr Duration kKeyPeriod = 25ms;
constexpr Duration kFirstScreenAfter = 200ms;

// Sampling pauses while the table is built, so updates are spaced at least this many times their own cost apart. A huge
// profile is therefore updated less often.
constexpr int kPartsPerUpdate = 20;

class Top {
 public:
  Top(const TopOptions& options, const Outputs& outputs)
      : options_(options),
        view_(options.choice, options.session.grouping.keys),
        session_(with_tags(options.session), outputs) {
    recorder_.add_sink(activity_sink_);
  }

  ~Top() { snapshots_.close(); }

  int run() {
    int status = show();
    session_.end(status, [&] {
      terminal_.reset();
      if (!printing_.valid()) return;
      printing_.get();
      if (printed_ || reader_has_left_) return;
      const int failure = report(printed_.error(), !options_.session.command.empty());
      if (status == 0) status = failure;
    });
    return status;
  }

 private:
  int show() {
    const bool with_command = !options_.session.command.empty();
    Result<std::unique_ptr<platform::Terminal>> terminal = platform::take_terminal();
    if (!terminal) return report(terminal.error(), with_command);
    terminal_ = std::move(*terminal);
    if (terminal_) return session_.run([&] { return show_screens(); });
    auto output = platform::prepare_output("-");
    if (!output) return report(output.error(), with_command);
    stdout_ = std::move(*output);
    return session_.run([&] { return print_snapshots(); });
  }

  static SessionOptions with_tags(SessionOptions options) {
    options.recorder.tells_threads_apart = options.recorder.reads_states = true;
    return options;
  }

  [[nodiscard]] Instant now() { return session_.supervisor().now(); }

  Profile so_far() { return session_.named_and_filtered({recorder_.copy_so_far(), {}}); }

  void update() {
    const Instant start = now();
    const auto refresh = [&] { view_.update(so_far(), activity_sink_.take(recorder_.profile())); };
    // Fetching debug files may be slow, so allow an interrupt, but only before the display has begun: an interrupt
    // exits without restoring the terminal.
    options_.session.recorder.native && !has_begun_ ? session_.supervisor().run_interruptibly(refresh) : refresh();
    // Use the lower of the last two costs: one slow update, such as the first to read debug files, does not predict the
    // next.
    const Duration cost = now() - start;
    next_update_ = start + std::max(interval_, std::min(cost, std::exchange(last_cost_, cost)) * kPartsPerUpdate);
  }

  // Returns the names of the files.
  Result<std::string> save() {
    TRY_SET(Outputs outputs, Outputs::prepare(options_.session.outputs, options_.session.format));
    TRY(session_.write(so_far(), outputs));
    return fmt::format("{}", fmt::join(outputs.paths(), ", "));
  }

  [[nodiscard]] top::Canvas canvas() const {
    const platform::Terminal::Size size = terminal_->size();
    return {static_cast<std::size_t>(size.columns), static_cast<std::size_t>(size.rows), has_colour_};
  }

  // Returns false when the user quits.
  bool serve_terminal() {
    const platform::Terminal::Input input = terminal_->poll();
    top::View::Requests requests;
    if (!input.keys.empty()) requests = view_.press(input.keys, top::table_height(view_.scene(), canvas()));
    requests.save = session_.supervisor().take_request_to_write() || requests.save;
    if (requests.save) {
      const Result<std::string> saved = save();
      view_.tell(saved ? "Wrote " + *saved : "error: " + saved.error().message);
    }
    if (requests.reset) {
      recorder_.end_period();
      view_.forget();
      next_update_ = now() + std::min(interval_, kFirstScreenAfter);
    }
    const bool is_due = now() >= next_update_ && !view_.scene().is_paused;
    if (is_due) update();
    has_begun_ = has_begun_ || is_due;
    if (has_begun_ && (is_due || requests.save || input.needs_drawing || !input.keys.empty())) {
      terminal_->draw(top::screen_lines(view_.scene(), canvas()));
    }
    return !requests.quit && !input.is_gone;
  }

  Result<void> show_screens() {
    next_update_ = now() + std::min(interval_, kFirstScreenAfter);
    bool is_running = true;
    while (is_running && serve_terminal()) is_running = recorder_.run_until(now() + kKeyPeriod);
    terminal_->leave();
    TRY(finish());
    if (is_running && !options_.session.command.empty() && !options_.session.owns_command)
      std::cerr << "The command goes on. Ctrl-C interrupts it.\n";
    return {};
  }

  // Returns false once stdout can no longer be written.
  bool print_snapshot() {
    update();
    return snapshots_.push(top::plain_snapshot(view_.scene(), options_.rows) + '\n');
  }

  void write_snapshots(std::ostream& out) {
    snapshots_.serve([&](std::string_view text) {
      out << text << std::flush;
      reader_has_left_ = !out && errno == EPIPE;
      return out.good();
    });
  }

  Result<void> print_snapshots() {
    printing_ = platform::run_in_background(
        [this] { printed_ = stdout_->write([this](std::ostream& out) { write_snapshots(out); }); });
    next_update_ = now() + interval_;
    bool is_read = true;
    while (is_read && recorder_.run_until(std::min(next_update_, now() + kFirstScreenAfter))) {
      if (session_.supervisor().take_request_to_write()) {
        if (const Result<std::string> saved = save(); !saved) warn(saved.error().message);
      }
      if (now() >= next_update_) is_read = print_snapshot();
    }
    if (recorder_.profile().recording.ticks > view_.scene().recording.ticks && recorder_.has_samples())
      print_snapshot();
    snapshots_.close();
    return finish();
  }

  Result<void> finish() {
    const std::optional<Error> failure = recorder_.failure();
    if (failure && !recorder_.has_samples()) return tl::make_unexpected(*failure);
    if (failure) warn("a part of the run is missing: " + failure->message);
    Result<void> saved;
    session_.supervisor().run_interruptibly([&] {
      std::cerr << summarize(so_far(), options_.session.grouping.keys);
      if (!options_.session.outputs.empty()) saved = save().map([](const std::string& /*names*/) {});
    });
    return saved;
  }

  const TopOptions& options_;
  Duration interval_ = options_.interval.value_or(1s);
  bool has_colour_ = platform::shows_colour();
  top::ActivitySink activity_sink_;
  top::View view_;
  Session session_;
  Recorder& recorder_ = session_.recorder();
  std::unique_ptr<platform::Terminal> terminal_;

  Instant next_update_;
  Duration last_cost_{};
  bool has_begun_ = false;

  // The members below are used only by the thread that prints plain snapshots, until `printing_` is done.
  TextQueue snapshots_;
  std::unique_ptr<platform::OutputFile> stdout_;
  Result<void> printed_;
  bool reader_has_left_ = false;
  std::future<void> printing_;
};

}  // namespace

int show_top(const TopOptions& options) {
  const SessionOptions& session = options.session;
  const bool with_command = !session.command.empty();
  if (!std::all_of(session.outputs.begin(), session.outputs.end(), platform::can_be_rewritten)) {
    return report({ErrorKind::Usage, "top saves to files only. Name one with -o, or use `record`."}, with_command);
  }
  // Without -o the user may never save, so an unwritable folder is not an error yet.
  const Result<Outputs> outputs = Outputs::prepare(session.outputs, session.format);
  if (!outputs && (!session.outputs.empty() || outputs.error().kind == ErrorKind::Usage)) {
    return report(outputs.error(), with_command);
  }
  const Outputs none;
  return Top(options, outputs ? *outputs : none).run();
}

}  // namespace pystack::cli
