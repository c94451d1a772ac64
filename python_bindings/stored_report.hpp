#pragma once

#include <string_view>

#include "whyidle/report.hpp"

namespace whyidle::python {

/// Reads back what write_json() wrote, of any version. Fields that are unknown are skipped, and a
/// reason that is unknown counts as the first of its cause. Throws Error if the text is damaged.
Report parse_report(std::string_view json);

}  // namespace whyidle::python
