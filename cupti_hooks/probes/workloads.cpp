// The self-test's workloads. Each is an ordinary CUDA program that marks its steps with NVTX.
// Amounts of work are given as times, and turned into counts by what calibration measured.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <map>
#include <thread>
#include <vector>

#include "cupti_hooks/probes/driver.hpp"
#include "cupti_hooks/probes/probes.hpp"
#include "events/event.hpp"

namespace whyidle::probes {
namespace {

constexpr int kSteps = 10;
constexpr std::size_t kCopyBytes = std::size_t{32} << 20;
/// A planted stall: far longer than a busy host's scheduler holds a thread back.
constexpr Nanos kStallNs = 40 * kMillisecond;
/// The work of a step that has a fault, and of one that has none.
constexpr Nanos kShortWorkNs = 5 * kMillisecond;
constexpr Nanos kLongWorkNs = 50 * kMillisecond;

Nanos host_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void sleep_for(Nanos duration_ns) {
  std::this_thread::sleep_for(std::chrono::nanoseconds(duration_ns));
}

/// Stands for a framework's own work, which is too short to sleep for.
void spin_for(Nanos duration_ns) {
  for (const Nanos until_ns = host_ns() + duration_ns; host_ns() < until_ns;) {
  }
}

std::int64_t count_to_fill(Nanos total_ns, Nanos each_ns) {
  return 1 + (total_ns - 1) / std::max<Nanos>(each_ns, 1);
}

class Workloads {
 public:
  Workloads(const Facts& request, Facts& answer)
      : answer_(answer),
        rounds_(static_cast<unsigned>(std::max<std::int64_t>(request.number("rounds"), 1))),
        kernel_ns_(request.number("kernel_ns")),
        tiny_ns_(request.number("tiny_ns")),
        copy_ns_(request.number("copy_ns")) {
    launch(1);  // The first launch loads the kernel, which no step should pay for.
    gpu_.synchronize();
  }

  void calibrate() {
    constexpr double kMostRounds = 1 << 22;  // Bounds a kernel's length, whatever was measured.
    rounds_ = 10'000;
    // The first passes also bring the device's clock up to speed.
    for (int pass = 0; pass < 3; ++pass) {
      const double scale = double{kMillisecond} / static_cast<double>(time_kernel(rounds_));
      rounds_ = static_cast<unsigned>(std::clamp(rounds_ * scale, 1.0, kMostRounds));
    }
    const std::vector<char> pageable(kCopyBytes, 1);
    answer_.set("rounds", rounds_)
        .set("kernel_ns", time_kernel(rounds_))
        .set("tiny_ns", time_kernel(1))
        .set("copy_ns", shortest_of([&] { gpu_.upload(pageable.data(), kCopyBytes); }));
  }

  void healthy() {
    run_steps(0, [&](int) { compute(kLongWorkNs); });
  }

  void graph() {
    constexpr int kReplays = 2;
    CUgraph captured = nullptr;
    CUgraphExec executable = nullptr;
    const std::int64_t before = kernels_;
    gpu_.cuda.begin_capture(gpu_.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    compute(kLongWorkNs / kReplays);
    gpu_.cuda.end_capture(gpu_.stream, &captured);
    gpu_.cuda.instantiate(&executable, captured, 0ULL);
    const std::int64_t nodes = kernels_ - before;
    gpu_.cuda.launch_graph(executable, gpu_.stream);  // Runs the kernels counted while capturing.
    gpu_.synchronize();
    run_steps(0, [&](int) {
      for (int replay = 0; replay < kReplays; ++replay) {
        gpu_.cuda.launch_graph(executable, gpu_.stream);
        kernels_ += nodes;
      }
    });
  }

  void loader() {
    run_steps(kStallNs, [&](int) {
      stall("whyidle.data_loader", kStallNs);
      compute(kShortWorkNs);
      gpu_.synchronize();
    });
  }

  void checkpoint() {
    run_steps(kStallNs, [&](int step) {
      if (step % 2 == 1) {
        stall("whyidle.checkpoint", 2 * kStallNs);
      }
      compute(kShortWorkNs);
      gpu_.synchronize();
    });
  }

  void launch_bound() {
    constexpr Nanos kLateNs = 100 * kMicrosecond;
    const std::int64_t launches = count_to_fill(kStallNs, tiny_ns_ + kLateNs);
    run_steps(launches * kLateNs, [&](int) {
      for (std::int64_t i = 0; i < launches; ++i) {
        spin_for(tiny_ns_ + kLateNs);
        launch(1);
      }
    });
  }

  void sync() {
    constexpr Nanos kRefillNs = 300 * kMicrosecond;
    constexpr int kSyncs = 32;
    run_steps(kSyncs * kRefillNs, [&](int) {
      for (int i = 0; i < kSyncs; ++i) {
        launch(1);
        gpu_.synchronize();
        spin_for(kRefillNs);
      }
    });
  }

  void transfer() {
    const std::vector<char> pageable(kCopyBytes, 1);
    const std::int64_t copies = count_to_fill(kStallNs, copy_ns_);
    run_steps(copies * copy_ns_, [&](int) {
      for (std::int64_t i = 0; i < copies; ++i) {
        gpu_.upload(pageable.data(), kCopyBytes);
      }
      compute(kShortWorkNs);
    });
  }

  /// Puts an event on each side of the last kernels, and answers with the events' times.
  void timestamps() {
    constexpr std::size_t kKernels = 40;
    std::vector<CUevent> events(2 * kKernels);
    std::ranges::generate(events, [&] { return new_event(); });
    run_steps(0, [&](int step) {
      // With work queued ahead, the device goes from event to kernel without waiting for the host.
      compute(kLongWorkNs / 2);
      for (std::size_t i = 0; step == kSteps - 1 && i < kKernels; ++i) {
        gpu_.cuda.record_event(events[2 * i], gpu_.stream);
        launch(1 + rounds_ / 2 * (1 + i % 4));
        gpu_.cuda.record_event(events[2 * i + 1], gpu_.stream);
      }
    });
    for (CUevent event : events) {
      answer_.append("events_ns", between(events.front(), event));
    }
  }

  void overhead() {
    constexpr int kBurst = 200;  // Fits in the launch queue, so that no call waits for the device.
    constexpr Nanos kLoopNs = 200 * kMillisecond;
    const std::int64_t bursts = count_to_fill(kLoopNs, kBurst * (tiny_ns_ + 2 * kMicrosecond));
    Nanos in_calls_ns = 0;
    const Nanos start_ns = host_ns();
    for (std::int64_t burst = 0; burst < bursts; ++burst) {
      const Range range("whyidle.step");
      in_calls_ns -= host_ns();
      for (int i = 0; i < kBurst; ++i) {
        launch(1);
      }
      in_calls_ns += host_ns();
      gpu_.synchronize();
    }
    const Nanos middle_ns = host_ns();
    run_steps(0, [&](int) { compute(kLoopNs / kSteps); });
    answer_.set("steps", bursts + kSteps)
        .set("launch_ns", in_calls_ns / (bursts * kBurst))
        .set("launch_bound_ns", middle_ns - start_ns)
        .set("gpu_bound_ns", host_ns() - middle_ns);
  }

 private:
  /// One block: a kernel then lasts as long as its rounds take, on a device of any width.
  void launch(unsigned rounds) {
    gpu_.launch(1, rounds);
    ++kernels_;
  }

  void compute(Nanos work_ns) {
    for (std::int64_t left = count_to_fill(work_ns, kernel_ns_); left > 0; --left) {
      launch(rounds_);
    }
  }

  static void stall(const char* phase, Nanos duration_ns) {
    const Range range(phase);
    sleep_for(duration_ns);
  }

  void run_steps(Nanos planted_ns, const std::function<void(int)>& body) {
    for (int step = 0; step < kSteps; ++step) {
      const Range range("whyidle.step");
      body(step);
    }
    gpu_.synchronize();
    answer_.set("steps", kSteps).set("kernels", kernels_).set("planted_ns", planted_ns);
  }

  [[nodiscard]] CUevent new_event() const {
    CUevent event = nullptr;
    gpu_.cuda.create_event(&event, CU_EVENT_DEFAULT);
    return event;
  }

  [[nodiscard]] Nanos between(CUevent first, CUevent second) const {
    float elapsed_ms = 0;
    gpu_.cuda.elapsed_ms(&elapsed_ms, first, second);
    return std::llround(double{elapsed_ms} * kMillisecond);
  }

  /// By the device's clock. Whatever disturbs a try can only make it longer.
  Nanos shortest_of(const std::function<void()>& work) {
    CUevent before = new_event();
    CUevent after = new_event();
    Nanos shortest_ns = kNever;
    for (int attempt = 0; attempt < 5; ++attempt) {
      gpu_.cuda.record_event(before, gpu_.stream);
      work();
      gpu_.cuda.record_event(after, gpu_.stream);
      gpu_.synchronize();
      shortest_ns = std::min(shortest_ns, between(before, after));
    }
    return shortest_ns;
  }

  Nanos time_kernel(unsigned rounds) {
    constexpr int kLaunches = 10;
    const Nanos all_ns = shortest_of([&] {
      for (int i = 0; i < kLaunches; ++i) {
        launch(rounds);
      }
    });
    return std::max<Nanos>(all_ns / kLaunches, 1);
  }

  Gpu gpu_{kCopyBytes};
  Facts& answer_;
  unsigned rounds_;  // Of the kernel that takes kernel_ns_. One round takes tiny_ns_.
  Nanos kernel_ns_;
  Nanos tiny_ns_;
  Nanos copy_ns_;  // For kCopyBytes of pageable memory.
  std::int64_t kernels_ = 0;
};

}  // namespace

void run_workload(const Facts& request, Facts& answer) {
  const std::map<std::string, void (Workloads::*)()> tasks{
      {"calibrate", &Workloads::calibrate},   {"healthy", &Workloads::healthy},
      {"graph", &Workloads::graph},           {"loader", &Workloads::loader},
      {"launch", &Workloads::launch_bound},   {"sync", &Workloads::sync},
      {"transfer", &Workloads::transfer},     {"checkpoint", &Workloads::checkpoint},
      {"timestamps", &Workloads::timestamps}, {"overhead", &Workloads::overhead}};
  const auto task = tasks.find(request.text("task"));
  if (task == tasks.end()) {
    throw std::runtime_error("there is no probe named \"" + request.text("task") + '"');
  }
  if (task->first != "calibrate" && request.number("kernel_ns") <= 0) {
    throw std::runtime_error("a workload needs the answer of the task \"calibrate\"");
  }
  Workloads workloads(request, answer);
  std::invoke(task->second, workloads);
}

}  // namespace whyidle::probes
