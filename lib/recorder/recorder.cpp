#include "recorder/recorder.hpp"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "recorder/marks.hpp"
#include "recorder/message.hpp"
#include "recorder/session.hpp"
#include "recorder/signal.hpp"
#include "whyidle/error.hpp"

namespace whyidle::recorder {
namespace {

constexpr Nanos kCollectPeriod = 200 * kMillisecond;
/// How long the job waits for CUPTI or the disk before it goes on without us.
constexpr Nanos kPatience = 20 * kSecond;
constexpr Nanos kPatienceForReport = 3600 * kSecond;

/// Threads started meanwhile inherit the mask, so the job's signals never reach them. Neither can
/// a SIGPIPE or SIGXFSZ from one of our writes end the job.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

constinit thread_local bool is_worker_thread = false;

/// The background thread and the session that it owns. One caller at a time.
class Worker {
 public:
  Worker(const Setup& setup, std::unique_ptr<DeviceSource> source)
      : session_(setup.options, setup.analysis, std::move(source)), publish_(setup.publish) {
    marks::enable();
    const SignalsBlocked blocked;
    thread_ = std::thread([this] { run(); });
  }

  /// The calls below return false if the thread is stuck. The worker must then be left alone.
  bool snapshot() {
    return ask([this] { summary_ = session_.snapshot(); }, kPatience);
  }

  bool cut_short(std::string_view code, std::string_view text) {
    return ask([this, code = std::string(code),
                text = std::string(text)] { session_.cut_short(code, text); },
               kPatience);
  }

  bool stop() {
    if (!ask([this] { session_.close(); }, kPatience) ||
        !ask([this] { summary_ = session_.finish(publish_); }, kPatienceForReport)) {
      return false;
    }
    quit_ = true;
    collect_signal().raise();
    thread_.join();
    return true;
  }

  std::optional<RankSummary> take_summary() { return std::exchange(summary_, std::nullopt); }

 private:
  bool ask(std::function<void()> task, Nanos patience_ns) {
    task_ = std::move(task);
    has_task_ = true;
    collect_signal().raise();
    return task_done_.wait(patience_ns);
  }

  void run() noexcept {
    is_worker_thread = true;
    pthread_setname_np(pthread_self(), "whyidle");
    while (!quit_) {
      collect_signal().wait(kCollectPeriod);
      if (has_task_.exchange(false)) {
        attempt(task_);
        task_done_.raise();
      } else {
        attempt([this] { session_.collect(); });
      }
    }
  }

  void attempt(const std::function<void()>& work) noexcept {
    try {
      if (!failed_) {
        work();
      }
    } catch (const std::exception& error) {
      give_up(error.what());
    } catch (...) {
      give_up("an unknown exception");
    }
  }

  void give_up(const char* reason) noexcept {
    failed_ = true;
    say("recording has stopped, and the job goes on: ", reason);
    session_.abandon();
  }

  RecordingSession session_;
  bool publish_;
  bool failed_ = false;
  std::optional<RankSummary> summary_;
  std::function<void()> task_;
  std::atomic<bool> has_task_{false};
  std::atomic<bool> quit_{false};
  Signal task_done_;
  std::thread thread_;
};

// No destructor runs for these: exit handlers still use them, and a forked child must not touch
// what it inherited.
constinit std::mutex mutex;
constinit Worker* worker = nullptr;
constinit std::atomic<bool> is_inert{false};

/// Calls `use` with the worker, if there is one, and deals with its getting stuck.
template <typename Use>
void with_worker(const Use& use) {
  if (is_inert || is_worker_thread) {
    return;
  }
  const std::lock_guard lock(mutex);
  if (worker != nullptr && !use(*worker)) {
    say("the recorder does not respond; the job goes on without it");
    marks::disable();
    worker = nullptr;
    is_inert = true;
  }
}

}  // namespace

void start(const Setup& setup) {
  if (is_inert || is_worker_thread) {
    throw Error(ErrorCode::unavailable, "this process can no longer record");
  }
  const std::lock_guard lock(mutex);
  if (worker != nullptr) {
    throw Error(ErrorCode::usage, "a recording is already running");
  }
  // Flushing CUPTI in a forked child hangs, and the recorder's thread does not exist there.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    is_inert = true;
    marks::disable();
  });
  try {
    worker = new Worker(setup, setup.start_source());
  } catch (...) {
    marks::disable();
    throw;
  }
}

std::optional<RankSummary> snapshot() {
  std::optional<RankSummary> summary;
  with_worker([&](Worker& running) {
    const bool answered = running.snapshot();
    summary = answered ? running.take_summary() : std::nullopt;
    return answered;
  });
  return summary;
}

void cut_short(std::string_view code, std::string_view text) {
  with_worker([&](Worker& running) { return running.cut_short(code, text); });
}

std::optional<RankSummary> stop() {
  std::optional<RankSummary> summary;
  with_worker([&](Worker& running) {
    if (!running.stop()) {
      return false;
    }
    summary = running.take_summary();
    delete std::exchange(worker, nullptr);
    return true;
  });
  return summary;
}

}  // namespace whyidle::recorder
