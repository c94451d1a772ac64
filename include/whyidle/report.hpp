#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "whyidle/causes.hpp"

namespace whyidle {

/// Where a stretch of one device's time went. Compute plus gaps is the wall time, exactly.
struct Breakdown {
  std::int64_t wall_ns = 0;
  std::int64_t compute_ns = 0;
  std::array<std::int64_t, kReasons.size()> reasons_ns{};

  [[nodiscard]] std::int64_t gap_ns(Reason reason) const {
    return reasons_ns[static_cast<std::size_t>(reason)];
  }

  [[nodiscard]] std::int64_t gap_ns(Cause cause) const {
    std::int64_t sum = 0;
    for (const ReasonInfo& info : kReasons) {
      sum += info.cause == cause ? gap_ns(info.reason) : 0;
    }
    return sum;
  }

  Breakdown& operator+=(const Breakdown& other) {
    wall_ns += other.wall_ns;
    compute_ns += other.compute_ns;
    for (std::size_t i = 0; i < reasons_ns.size(); ++i) {
      reasons_ns[i] += other.reasons_ns[i];
    }
    return *this;
  }

  bool operator==(const Breakdown&) const = default;
};

/// What told one step from the next, most trusted first.
enum class StepSource : std::uint8_t { marks, optimizer, loader, repeats, whole_trace };

constexpr std::string_view name_of(StepSource source) {
  constexpr std::array<std::string_view, 5> kNames{"marks", "optimizer", "loader", "repeats",
                                                   "whole_trace"};
  return kNames[static_cast<std::size_t>(source)];
}

/// One step on one device. Times count from the report's origin.
struct StepReport {
  std::int64_t index = 0;
  std::int64_t start_ns = 0;
  StepSource source = StepSource::whole_trace;
  bool warmup = false;
  bool complete = true;  ///< False if records of this step were lost.
  Breakdown time;

  bool operator==(const StepReport&) const = default;
};

/// Whether the recording could show a cause at all.
enum class Visibility : std::uint8_t { observed, inferred, not_observed };

constexpr std::string_view name_of(Visibility visibility) {
  constexpr std::array<std::string_view, 3> kNames{"observed", "inferred", "not_observed"};
  return kNames[static_cast<std::size_t>(visibility)];
}

/// The gaps of one reason that arose at one place in the user's program.
struct GapSite {
  Reason reason = Reason::host_code;
  std::string location;  ///< A source line, a named range or an operator.
  std::int64_t gap_ns = 0;
  std::int64_t count = 0;

  bool operator==(const GapSite&) const = default;
};

struct DeviceReport {
  int rank = 0;
  int device = 0;
  std::string name;
  StepSource step_source = StepSource::whole_trace;  ///< The most trusted source of any step.
  Breakdown total;
  Breakdown steady;  ///< The total without warm-up.
  std::vector<StepReport> steps;
  std::vector<GapSite> sites;  ///< Of the steady steps, largest first.
  std::array<Visibility, kCauses.size()> visibility{};

  [[nodiscard]] Visibility visibility_of(Cause cause) const {
    return visibility[static_cast<std::size_t>(cause)];
  }

  bool operator==(const DeviceReport&) const = default;
};

struct Verdict {
  std::optional<Cause> cause;  ///< Empty when there is nothing to fix.
  std::optional<Reason> reason;
  std::string text;

  bool operator==(const Verdict&) const = default;
};

struct Finding {
  Cause cause = Cause::unknown;
  Reason reason = Reason::device_side;
  std::string text;
  std::string fix;
  std::string location;          ///< Empty if not known.
  std::int64_t step_gap_ns = 0;  ///< What it costs the mean steady step.
  std::optional<std::int64_t> predicted_step_ns;

  bool operator==(const Finding&) const = default;
};

struct Warning {
  std::string code;
  std::int64_t count = 0;
  std::string text;

  bool operator==(const Warning&) const = default;
};

struct Report {
  Verdict verdict;
  bool partial = false;  ///< Some input was cut off or unreadable; a warning says which.
  std::vector<DeviceReport> devices;
  std::vector<Finding> findings;  ///< Largest first.
  std::vector<Warning> warnings;

  bool operator==(const Report&) const = default;
};

}  // namespace whyidle
