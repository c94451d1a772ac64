#pragma once

#include "whyidle/report.hpp"

namespace whyidle {

/// Sets the verdict and the findings from the devices' steady figures.
void judge(Report& report);

}  // namespace whyidle
