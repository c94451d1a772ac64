#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "whyidle/causes.hpp"
#include "whyidle/error.hpp"
#include "whyidle/export.hpp"
#include "whyidle/options.hpp"
#include "whyidle/report.hpp"

namespace whyidle {

/// What the host is doing, where CUDA cannot tell.
enum class Phase : std::uint8_t { data_loader, checkpoint, checkpoint_load, compile };

/// A report, with the timeline that it was made from. Copies are cheap to draw from: they share it.
class WHYIDLE_API Result : public Report {
 public:
  struct Timelines;

  Result() = default;
  Result(Report report, std::shared_ptr<const Timelines> timelines);

  /// The one-screen summary.
  [[nodiscard]] std::string summary() const;
  [[nodiscard]] std::string json() const;
  /// The report as one page that needs no network.
  [[nodiscard]] std::string html() const;

  /// These throw Error if the file cannot be written. The result is unharmed, so try another path.
  void write_json(const std::filesystem::path& path) const;
  void write_html(const std::filesystem::path& path) const;
  void write_chrome_trace(const std::filesystem::path& path) const;

 private:
  std::shared_ptr<const Timelines> timelines_;
};

/// An open step, phase or named scope. It ends with its lifetime, or earlier, on any thread.
class [[nodiscard, gnu::visibility("default")]] Scope {
 public:
  Scope() = default;
  Scope(Scope&& other) noexcept;
  Scope& operator=(Scope&& other) noexcept;
  ~Scope();

  /// Ending a scope twice does nothing.
  void end() noexcept;

 private:
  friend class Session;
  explicit Scope(std::uint64_t span) noexcept : span_(span) {}

  std::uint64_t span_ = 0;
};

/// Records the process's GPU work from start() to stop(). All sessions of a process, and the
/// preload library, share one recorder; each reports on its own stretch of time. Every member may
/// be called from any thread. With no GPU or no CUPTI a session works all the same, and its result
/// has no devices and a warning that says why.
class WHYIDLE_API Session {
 public:
  using StepCallback = std::function<void(int device, const StepReport& step)>;

  /// Starts recording. Throws Error if an option is wrong.
  explicit Session(Options options = Options::from_environment());
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  /// Stops, if still recording.
  ~Session();

  /// Starts a new recording after stop(). Throws Error if this session is recording.
  void start();
  /// Waits briefly for queued work, and ends the recording. Throws Error if there is none.
  Result stop();
  [[nodiscard]] bool is_recording() const noexcept;

  /// The report so far, without a timeline. Throws Error if this session is not recording.
  [[nodiscard]] Result snapshot();
  /// What the last stop() returned. Throws Error if there has been none.
  [[nodiscard]] Result result() const;

  /// Calls `callback` for each step on each device, a second or more after it ran, on a thread that
  /// does nothing else. stop() waits up to three seconds for the last calls. start(), stop() and
  /// snapshot() throw Error within it; what it throws becomes a warning.
  void on_step(StepCallback callback);

  // Marks go to whatever is recording in this process. While nothing is, they cost one load.
  static Scope step() noexcept;
  static Scope scope(Phase phase) noexcept;
  static Scope scope(std::string_view name) noexcept;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace whyidle
