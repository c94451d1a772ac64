#pragma once

#include <filesystem>

#include "doctor/checkup.hpp"

namespace whyidle::doctor {

/// Records workloads whose faults are known, on a machine that has passed the other checks.
/// Their captures and reports go into `output`, unless that is empty.
void run_selftest(const Children& children, const Machine& machine,
                  const std::filesystem::path& output, Chart& chart);

}  // namespace whyidle::doctor
