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
  // One at a time, since the clock may have jumped between them.
  const auto start_ns = place(start, delivered_ns);
  const auto end_ns = place(end, delivered_ns);
  if (start_ns && end_ns && *start_ns <= *end_ns) {
    return Interval{*start_ns, *end_ns};
  }
  return std::nullopt;
}

std::optional<Nanos> Timebase::place(std::uint64_t timestamp, Nanos delivered_ns) const {
  if (timestamp == 0 || timestamp > kLargestTimestamp) {
    return std::nullopt;
  }
  const auto fits = [&](Nanos time_ns) {
    return time_ns >= start_ns_ - kSecond && time_ns <= delivered_ns + kTolerance;
  };
  const Nanos time_ns = static_cast<Nanos>(timestamp) - offset_ns_;
  if (fits(time_ns) && time_ns >= jumped_after_ns_) {
    return time_ns;
  }
  const Nanos earlier_ns = static_cast<Nanos>(timestamp) - earlier_offset_ns_;
  return fits(earlier_ns) ? std::optional(earlier_ns) : std::nullopt;
}

}  // namespace whyidle::cupti
