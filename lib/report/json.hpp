#pragma once

#include <ostream>

#include "whyidle/report.hpp"

namespace whyidle {

/// Writes the report as docs/report.schema.json describes it.
void write_json(std::ostream& out, const Report& report);

}  // namespace whyidle
