#pragma once

#include "doctor/facts.hpp"

// The parts of `whyidle doctor` that load NVIDIA's libraries. Any of them may crash or hang, so
// each gets a process of its own.
namespace whyidle::probes {

using doctor::Facts;

/// Does the request's "task" and adds what it learns to `answer`. What was learned before it
/// throws stays there. The tasks are "library", "driver", "cupti", and those of run_workload().
void run_probe(const Facts& request, Facts& answer);

/// "calibrate" measures the device, and its answer must be part of the request for any other task:
/// "healthy", "graph", "loader", "launch", "sync", "transfer", "checkpoint", "timestamps" and
/// "overhead". These answer with the "steps" and "kernels" that they ran, and with "planted_ns",
/// the idle time that their fault must have caused in the mean step.
void run_workload(const Facts& request, Facts& answer);

}  // namespace whyidle::probes
