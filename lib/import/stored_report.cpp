#include "import/stored_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <istream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <streambuf>
#include <utility>

#include "events/text.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

using Json = nlohmann::json;

constexpr int kSchemaVersion = 1;
/// Three years. Sums of a few such times cannot overflow.
constexpr double kLargestNumber = 1e17;
constexpr int kMostDepth = 64;

/// What is wrong with a report that is sound JSON.
struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class InputBuffer : public std::streambuf {
 public:
  explicit InputBuffer(InputFile& file) : file_(file) {}

 private:
  int_type underflow() override {
    const std::size_t size = file_.read(bytes_);
    setg(bytes_.data(), bytes_.data(), bytes_.data() + size);
    return size == 0 ? traits_type::eof() : traits_type::to_int_type(bytes_.front());
  }

  InputFile& file_;
  std::array<char, 65536> bytes_{};
};

const Json& member(const Json& object, const char* key, Json::value_t type) {
  const auto found = object.find(key);
  if (found == object.end() || found->type() != type) {
    throw Malformed(fmt::format("\"{}\" is missing or is no {}", key, Json(type).type_name()));
  }
  return *found;
}

/// A member that is absent or null has the default.
template <typename Value>
Value member_or(const Json& object, const char* key, const Value& fallback) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null()
             ? fallback
             : member(object, key, Json(fallback).type()).template get<Value>();
}

/// Tools that rewrite JSON can turn 1000000 into 1e6, so any number will do.
std::int64_t number_in(const Json& object, const std::string& key, double least = 0) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_number()) {
    throw Malformed(fmt::format("\"{}\" is missing or is no number", key));
  }
  if (const auto value = found->get<double>(); value < least || value > kLargestNumber) {
    throw Malformed(fmt::format("\"{}\" is out of range: {}", key, value));
  }
  return found->is_number_float() ? std::llround(found->get<double>()) : found->get<std::int64_t>();
}

template <typename Enum>
Enum named(std::string_view name, Enum last, Enum fallback) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name_of(static_cast<Enum>(i)) == name) {
      return static_cast<Enum>(i);
    }
  }
  return fallback;
}

StepSource source_in(const Json& object, const char* key) {
  return named(member_or<std::string>(object, key, ""), StepSource::whole_trace, StepSource::marks);
}

/// Gives a cause's time to its reasons. The last takes the time of any that are not known here.
void add_gap(Breakdown& time, std::string_view cause_name, std::int64_t gap_ns,
             const Json& reasons) {
  const Cause cause = named(cause_name, Cause::unknown, Cause::unknown);
  std::size_t last = 0;
  for (const ReasonInfo& info : kReasons) {
    if (info.cause != cause) {
      continue;
    }
    last = static_cast<std::size_t>(info.reason);
    if (const auto key = fmt::format("{}.{}", cause_name, info.name); reasons.contains(key)) {
      const std::int64_t part_ns = std::min(number_in(reasons, key), gap_ns);
      time.reasons_ns[last] += part_ns;
      gap_ns -= part_ns;
    }
  }
  time.reasons_ns[last] += gap_ns;
}

Breakdown breakdown_in(const Json& object) {
  Breakdown time{number_in(object, "wall_ns"), number_in(object, "compute_ns")};
  const Json& gaps = member(object, "gaps_ns", Json::value_t::object);
  const Json reasons = member_or(object, "reasons_ns", Json::object());
  std::int64_t left_ns = time.wall_ns - time.compute_ns;
  for (auto gap = gaps.begin(); gap != gaps.end() && left_ns >= 0; ++gap) {
    const std::int64_t gap_ns = number_in(gaps, gap.key());
    add_gap(time, gap.key(), gap_ns, reasons);
    left_ns -= gap_ns;
  }
  if (left_ns != 0) {
    throw Malformed("a step's compute and gaps do not add up to its \"wall_ns\"");
  }
  return time;
}

StepReport step_in(const Json& object) {
  return {.index = number_in(object, "index"),
          .start_ns = number_in(object, "start_ns", -kLargestNumber),
          .source = source_in(object, "source"),
          .warmup = member(object, "warmup", Json::value_t::boolean).get<bool>(),
          .complete = member_or(object, "complete", true),
          .time = breakdown_in(object)};
}

DeviceReport device_in(const Json& object, std::vector<StepReport> steps) {
  if (!member(object, "steps", Json::value_t::array).empty()) {
    throw Malformed("\"steps\" holds something that is no step");
  }
  DeviceReport device{.rank = static_cast<int>(number_in(object, "rank", -1)),
                      .device = static_cast<int>(number_in(object, "device")),
                      .name = member_or<std::string>(object, "name", ""),
                      .step_source = source_in(object, "step_source"),
                      .steps = std::move(steps)};
  const Json visibility = member_or(object, "visibility", Json::object());
  for (const Cause cause : kCauses) {
    device.visibility[static_cast<std::size_t>(cause)] =
        named(member_or<std::string>(visibility, std::string(name_of(cause)).c_str(), ""),
              Visibility::not_observed, Visibility::observed);
  }
  for (const StepReport& step : device.steps) {
    device.total += step.time;
    device.steady += step.warmup ? Breakdown{} : step.time;
    if (static_cast<double>(device.total.wall_ns) > kLargestNumber) {
      throw Malformed("its steps last for years");
    }
  }
  return device;
}

/// Takes each step and device out of the document as it ends, so that a million steps never sit in
/// memory as JSON.
class Harvester {
 public:
  explicit Harvester(Report& report) : report_(report) {}

  /// Returns whether the value stays in the document.
  bool operator()(int depth, Json::parse_event_t event, Json& value) {
    constexpr int kDeviceDepth = 2;
    constexpr int kStepDepth = 4;
    if (depth > kMostDepth) {
      throw Malformed("it is nested too deeply");
    }
    if (event == Json::parse_event_t::key && depth == kDeviceDepth - 1) {
      in_devices_ = value == "devices";
    } else if (event == Json::parse_event_t::key && depth == kStepDepth - 1) {
      in_steps_ = value == "steps";
    } else if (event == Json::parse_event_t::object_end && in_devices_) {
      if (depth == kStepDepth && in_steps_) {
        steps_.push_back(step_in(value));
        return false;
      }
      if (depth == kDeviceDepth) {
        report_.devices.push_back(device_in(value, std::exchange(steps_, {})));
        return false;
      }
    } else if (event == Json::parse_event_t::value && depth == 1 && in_version_) {
      check_version(value);
    }
    in_version_ = event == Json::parse_event_t::key && value == "schema_version";
    return true;
  }

 private:
  /// As soon as it is met: in another version, the steps may fail in ways that explain nothing.
  static void check_version(const Json& version) {
    if (version != kSchemaVersion) {
      throw Malformed(fmt::format("its \"schema_version\" is {}, and this whyidle reads {}",
                                  version.dump(), kSchemaVersion));
    }
  }

  Report& report_;
  std::vector<StepReport> steps_;
  bool in_devices_ = false;
  bool in_steps_ = false;
  bool in_version_ = false;
};

}  // namespace

bool is_stored_report(std::string_view first_bytes) {
  const auto has = [&](std::string_view key) {
    return first_bytes.find(fmt::format("\"{}\"", key)) != std::string_view::npos;
  };
  constexpr std::array kOurKeys{"schema_version", "verdict",           "step_source",
                                "gaps_ns",        "predicted_step_ns", "gap_ns"};
  return !has("traceEvents") && !has("ph") && std::ranges::any_of(kOurKeys, has);
}

Report read_stored_report(InputFile& file) {
  const auto failure = [&](std::string_view problem) {
    return Error(ErrorCode::bad_input, fmt::format("{} cannot be read as a whyidle report: {}",
                                                   file.name(), printable(problem)));
  };
  Report report;
  InputBuffer buffer(file);
  std::istream stream(&buffer);
  try {
    const Json rest = Json::parse(stream, Harvester(report));
    if (!member(rest, "devices", Json::value_t::array).empty()) {
      throw Malformed("\"devices\" holds something that is no device");
    }
    report.partial = member_or(rest, "partial", false);
  } catch (const Json::parse_error& error) {
    throw failure(fmt::format("it is cut off or is not valid JSON, at byte {}", error.byte));
  } catch (const Json::out_of_range&) {
    throw failure("a number is out of range");
  } catch (const Malformed& error) {
    throw failure(error.what());
  }
  if (file.is_damaged()) {
    throw failure("its gzip data is cut off or damaged");
  }
  return report;
}

}  // namespace whyidle
