#pragma once

#include <istream>
#include <string_view>

#include "import/input_file.hpp"
#include "whyidle/report.hpp"

namespace whyidle {

/// Whether a file that begins so is a JSON report of ours, in whatever order its members are.
bool is_stored_report(std::string_view first_bytes);

/// Reads back what write_json() wrote. Members that a later version added are passed over, and
/// those that an earlier one lacked have their defaults. What it returns is safe to summarize and
/// to draw. Throws Error, in which `name` stands for the input.
Report read_stored_report(std::istream& json, std::string_view name);
Report read_stored_report(InputFile& file);

}  // namespace whyidle
