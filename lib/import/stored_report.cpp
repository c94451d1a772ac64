#include "import/stored_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <istream>
#include <iterator>
#include <streambuf>
#include <utility>

#include "events/report_files.hpp"
#include "events/text.hpp"
#include "import/recordings.hpp"
#include "import/report_parts.hpp"
#include "whyidle/error.hpp"

namespace whyidle {
namespace {

namespace fs = std::filesystem;

using stored::Json;
using stored::MalformedReport;

constexpr int kMostDepth = 64;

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

/// Takes each step and device out of the document as it ends, so that a million steps never sit in
/// memory as JSON.
class Harvester {
 public:
  explicit Harvester(std::vector<DeviceReport>& devices) : devices_(devices) {}

  /// Returns whether the value stays in the document.
  bool operator()(int depth, Json::parse_event_t event, Json& value) {
    constexpr int kDeviceDepth = 2;
    constexpr int kStepDepth = 4;
    if (depth > kMostDepth) {
      throw MalformedReport("it is nested too deeply");
    }
    if (event == Json::parse_event_t::key && depth == kDeviceDepth - 1) {
      in_devices_ = value == "devices";
    } else if (event == Json::parse_event_t::key && depth == kStepDepth - 1) {
      in_steps_ = value == "steps";
    } else if (event == Json::parse_event_t::object_end && in_devices_) {
      if (depth == kStepDepth && in_steps_) {
        steps_.push_back(stored::step_in(value));
        return false;
      }
      if (depth == kDeviceDepth) {
        devices_.push_back(stored::device_in(value, std::exchange(steps_, {})));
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
    if (version != kReportSchemaVersion) {
      throw MalformedReport(fmt::format("its \"schema_version\" is {}, and this whyidle reads {}",
                                        version.dump(), kReportSchemaVersion));
    }
  }

  std::vector<DeviceReport>& devices_;
  std::vector<StepReport> steps_;
  bool in_devices_ = false;
  bool in_steps_ = false;
  bool in_version_ = false;
};

Error failure(std::string_view name, std::string_view problem) {
  return {ErrorCode::bad_input, fmt::format("{} cannot be read as a whyidle report: {}",
                                            printable(name), printable(problem))};
}

void check_unpacked_whole(const InputFile& file) {
  if (file.is_damaged()) {
    throw failure(file.name(), "its compressed data is cut off or damaged");
  }
}

/// A report that lies beside other recordings may be older than they are.
bool holds_only_a_runs_reports(const fs::path& folder) {
  std::error_code error;
  return std::ranges::none_of(fs::directory_iterator(folder, error), [](const auto& entry) {
    const fs::path name = entry.path().filename();
    return has_recordings_name(name) && name != kReportFile && name != kTraceFile;
  });
}

}  // namespace

bool is_stored_report(std::string_view first_bytes) {
  const auto has = [&](std::string_view key) {
    return first_bytes.find(fmt::format("\"{}\"", key)) != std::string_view::npos;
  };
  constexpr std::array kOurKeys{"schema_version", "verdict",           "step_source",
                                "gaps_ns",        "predicted_step_ns", "gap_ns"};
  return !has("traceEvents") && !has("ph") && std::ranges::any_of(kOurKeys, has);
}

std::optional<fs::path> find_stored_report(const fs::path& path) {
  std::error_code ignored;
  const bool is_run = fs::is_directory(path, ignored) && holds_only_a_runs_reports(path);
  fs::path file = is_run ? path / kReportFile : path;
  try {
    if (fs::is_regular_file(file, ignored) && is_stored_report(InputFile(file).head())) {
      return file;
    }
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // Whoever reads it as a recording will say what is wrong.
  }
}

std::string read_stored_text(InputFile& file) {
  InputBuffer buffer(file);
  std::string text(std::istreambuf_iterator<char>(&buffer), {});
  check_unpacked_whole(file);
  return text;
}

Report read_stored_report(std::istream& json, std::string_view name) {
  try {
    std::vector<DeviceReport> devices;
    const Json rest = Json::parse(json, Harvester(devices));
    return stored::report_in(rest, std::move(devices));
  } catch (const Json::parse_error& error) {
    throw failure(name, fmt::format("it is cut off or is not valid JSON, at byte {}", error.byte));
  } catch (const Json::out_of_range&) {
    throw failure(name, "a number is out of range");
  } catch (const MalformedReport& error) {
    throw failure(name, error.what());
  }
}

Report read_stored_report(InputFile& file) {
  InputBuffer buffer(file);
  std::istream stream(&buffer);
  Report report = read_stored_report(stream, file.name());
  check_unpacked_whole(file);
  return report;
}

}  // namespace whyidle
