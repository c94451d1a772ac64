// The parts of a Report from their JSON: the reverse of report/json.cpp. Each function throws
// MalformedReport.
#pragma once

#include <vector>

#include "import/report_fields.hpp"
#include "whyidle/report.hpp"

namespace whyidle::stored {

StepReport step_in(const Json& object);

/// `steps` have been taken out of `object`. The totals are summed anew, so they agree with them.
DeviceReport device_in(const Json& object, std::vector<StepReport> steps);

/// `devices` have been taken out of `object`.
Report report_in(const Json& object, std::vector<DeviceReport> devices);

}  // namespace whyidle::stored
