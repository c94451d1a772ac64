#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "whyidle/export.hpp"

namespace whyidle {

/// Each field is also a flag of `whyidle run`, a WHYIDLE_* variable and a Python keyword.
struct WHYIDLE_API Options {
  /// The folder for captures and reports. If empty, a session writes nothing, and a preloaded job
  /// uses "whyidle-out".
  std::filesystem::path output;
  std::uint64_t max_capture_mib = 1024;
  /// The name of the ranges that are steps. A `*` stands for any text.
  std::string step_range;
  /// Ranges that are phases, each as "PHASE=NAME": "data_loader=next batch*".
  std::vector<std::string> phase;

  /// The defaults, overridden by the WHYIDLE_* variables that are set. Throws Error.
  static Options from_environment();

  /// Sets the field called `name` as its flag would. Throws Error, saying what it expected.
  void set(std::string_view name, std::string_view text);

  /// The names of all fields.
  static std::vector<std::string> names();
};

}  // namespace whyidle
