#include "report/wording.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "events/event.hpp"

namespace whyidle {

std::string format_duration(std::int64_t duration_ns, std::int64_t scale_ns) {
  const auto in = [&](Nanos unit_ns) {
    return static_cast<double>(duration_ns) / static_cast<double>(unit_ns);
  };
  if (scale_ns >= 10 * kSecond) {
    return fmt::format("{:.1f} s", in(kSecond));
  }
  if (scale_ns >= kMillisecond) {
    return fmt::format("{:.{}f} ms", in(kMillisecond), scale_ns >= 10 * kMillisecond ? 1 : 2);
  }
  return fmt::format("{:.1f} µs", in(kMicrosecond));
}

std::string format_duration(std::int64_t duration_ns) {
  return format_duration(duration_ns, duration_ns);
}

std::string format_share(std::int64_t part, std::int64_t whole) {
  const double percent =
      whole > 0 ? 100.0 * static_cast<double>(part) / static_cast<double>(whole) : 0.0;
  if (part > 0 && percent <= 0.5) {
    return "<1%";
  }
  if (part < whole && percent >= 99.5) {
    return ">99%";
  }
  return fmt::format("{:.0f}%", percent);
}

std::string count_of(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string label_of(Cause cause) {
  std::string label(name_of(cause));
  std::ranges::replace(label, '_', ' ');
  return label;
}

std::string full_name_of(Reason reason) {
  return fmt::format("{}.{}", name_of(cause_of(reason)), name_of(reason));
}

}  // namespace whyidle
