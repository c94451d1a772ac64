#include "cupti/clock.hpp"

#include <cmath>
#include <ctime>

namespace simgpu {
namespace {

constexpr Nanos kJumpNs = 60 * kSecond;
/// A clock that stays this close to the device's is taken to run at the same rate, so that the
/// noise of reading it cannot reorder the records of two buffers.
constexpr Nanos kSameRateToleranceNs = 20 * kMicrosecond;

struct Reading {
  Nanos time_ns = 0;
  std::uint64_t timestamp = 0;
};

std::uint64_t real_time() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

/// The tightest of a few readings, since the thread may be preempted in one.
Reading read_both(ClockFunction function) {
  Reading best;
  Nanos best_width_ns = kUnknown;
  for (int attempt = 0; attempt < 8; ++attempt) {
    const Nanos before_ns = now_ns();
    const std::uint64_t timestamp = function();
    const Nanos width_ns = now_ns() - before_ns;
    if (width_ns < best_width_ns) {
      best_width_ns = width_ns;
      best = {before_ns + width_ns / 2, timestamp};
    }
  }
  return best;
}

}  // namespace

std::uint64_t Conversion::operator()(Nanos time_ns) const {
  const Nanos elapsed_ns = time_ns - origin_ns + (time_ns >= jump_at_ns ? kJumpNs : 0);
  return origin_timestamp + std::llround(static_cast<double>(elapsed_ns) * ticks_per_ns);
}

void RecordClock::use(ClockFunction function) {
  const std::lock_guard lock(mutex_);
  function_ = function != nullptr ? function : real_time;
  const Reading reading = read_both(function_);
  line_.origin_ns = reading.time_ns;
  line_.origin_timestamp = reading.timestamp;
}

void RecordClock::jump() {
  const std::lock_guard lock(mutex_);
  line_.jump_at_ns = now_ns();
}

Conversion RecordClock::conversion() {
  const std::lock_guard lock(mutex_);
  const Reading reading = read_both(function_);
  const Nanos elapsed_ns = reading.time_ns - line_.origin_ns;
  const auto ticks = static_cast<std::int64_t>(reading.timestamp - line_.origin_timestamp);
  Conversion line = line_;
  if (std::abs(ticks - elapsed_ns) > kSameRateToleranceNs && elapsed_ns > 0) {
    line.ticks_per_ns = static_cast<double>(ticks) / static_cast<double>(elapsed_ns);
  }
  return line;
}

}  // namespace simgpu
