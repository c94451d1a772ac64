#pragma once

#include <string_view>

#include "import/input_file.hpp"
#include "whyidle/report.hpp"

namespace whyidle {

/// Whether a file that begins so is a JSON report of ours, in whatever order its members are.
bool is_stored_report(std::string_view first_bytes);

/// Reads the measurements of a JSON report: `partial`, and each device with its visibility and its
/// steps. What was concluded from them (verdict, findings, cost) is not read. Members that a later
/// version added are passed over, and those that an earlier one lacked have their defaults.
/// Throws Error.
Report read_stored_report(InputFile& file);

}  // namespace whyidle
