#include "cupti_hooks/timebase.hpp"

#include <cstdlib>
#include <utility>

namespace whyidle::cupti {
namespace {

constexpr Nanos kSmallestJump = kMillisecond;
/// Device times are interpolated onto the host's clock, so they may be a little off.
constexpr Nanos kTolerance = 50 * kMillisecond;
/// After a jump this small, a timestamp may fit both offsets.
constexpr Nanos kLargestAmbiguousJump = 2 * kSecond;
constexpr std::uint64_t kLargestTimestamp = std::uint64_t{1} << 62;

}  // namespace

std::optional<Interval> Timebase::observe(std::uint64_t reading, Interval when) {
  const Nanos width_ns = when.end_ns - when.start_ns;
  if (reading == 0 || reading > kLargestTimestamp) {
    return std::nullopt;
  }
  const Nanos offset_ns = static_cast<Nanos>(reading) - when.start_ns - width_ns / 2;
  const Nanos jump_ns = std::abs(offset_ns - offset_ns_);
  const Nanos since_ns = std::exchange(observed_ns_, when.start_ns);
  const bool is_first = !std::exchange(has_observed_, true);
  if (jump_ns < kSmallestJump + width_ns) {
    return std::nullopt;
  }
  earlier_offset_ns_ = std::exchange(offset_ns_, offset_ns);
  if (is_first) {
    return std::nullopt;  // The clock was set before this recording began.
  }
  jumped_after_ns_ = since_ns;
  const Nanos margin_ns = jump_ns < kLargestAmbiguousJump ? jump_ns : 0;
  return Interval{since_ns - margin_ns, when.end_ns + margin_ns};
}

std::optional<Interval> Timebase::map(std::uint64_t start, std::uint64_t end,
                                      Nanos delivered_ns) const {
  if (start == 0 || end < start || end > kLargestTimestamp) {
    return std::nullopt;
  }
  const auto shifted = [&](Nanos offset_ns) {
    return Interval{static_cast<Nanos>(start) - offset_ns, static_cast<Nanos>(end) - offset_ns};
  };
  const auto fits = [&](const Interval& times) {
    return times.start_ns >= start_ns_ - kSecond && times.end_ns <= delivered_ns + kTolerance;
  };
  if (const Interval times = shifted(offset_ns_);
      fits(times) && times.start_ns >= jumped_after_ns_) {
    return times;
  }
  if (const Interval times = shifted(earlier_offset_ns_); fits(times)) {
    return times;
  }
  return std::nullopt;
}

}  // namespace whyidle::cupti
