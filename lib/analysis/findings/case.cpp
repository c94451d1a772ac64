#include "analysis/findings/case.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "analysis/utilization.hpp"
#include "events/units.hpp"

namespace whyidle {

std::optional<Nanos> Case::replayed_step_ns(Fix fix) const {
  if (!trusts_replay) {
    return std::nullopt;
  }
  // As a share of the unchanged replay, so that the model's own error is not taken for a gain.
  const PerFix& replayed = evidence.tally.replayed;
  return std::llround(static_cast<double>(step_ns()) *
                      std::min(ratio(replayed[fix], replayed[Fix::nothing]), 1.0));
}

Finding Case::finding(Reason reason, std::optional<Fix> fix, std::string_view text) const {
  return {.cause = std::string(name_of(cause_of(reason))),
          .reason = std::string(name_of(reason)),
          .text = std::string(text),
          .step_gap_ns = time.gap_ns(reason) / device_steps,
          .predicted_step_ns = fix ? replayed_step_ns(*fix) : std::nullopt};
}

std::string Case::rate(std::int64_t count, std::int64_t steps, std::string_view noun) {
  if (count > 0 && count * 3 < steps * 2) {
    return fmt::format("1 {} in {} steps", noun, std::llround(ratio(steps, count)));
  }
  return count_of(std::llround(ratio(count, steps)), noun) + " a step";
}

std::optional<std::int64_t> setting(std::string_view span_name, std::string_view key) {
  const std::size_t at = span_name.find(std::string(key) + "=");
  if (at == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view text = span_name.substr(at + key.size() + 1);
  if (text.starts_with("True") || text.starts_with("False")) {
    return text.starts_with("True") ? 1 : 0;
  }
  std::uint32_t value = 0;
  const bool parsed = std::from_chars(text.begin(), text.end(), value).ec == std::errc();
  return parsed ? std::optional<std::int64_t>(value) : std::nullopt;
}

}  // namespace whyidle
