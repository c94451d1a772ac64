#pragma once

#include "events/event.hpp"

namespace whyidle {

/// How the host has spent the time between its CUDA calls. It tells how often stacks must be
/// sampled: each sample slows a job that is busy launching, and only short silences need many.
struct HostPace {
  /// The longest time between two samples when they are sparse. A longer silence holds one anyway.
  static constexpr Nanos kLongestSparsePause = 12'500 * kMicrosecond;

  Nanos dispatch_ns = 0;
  Nanos short_silence_ns = 0;

  void add_silence(Nanos duration_ns) {
    short_silence_ns += duration_ns < kLongestSparsePause ? duration_ns : 0;
  }

  [[nodiscard]] bool allows_sparse_samples() const {
    constexpr Nanos kLeastDispatch = 250 * kMillisecond;
    return dispatch_ns >= kLeastDispatch && short_silence_ns < dispatch_ns / 50;
  }
};

}  // namespace whyidle
