#pragma once

#include "core/operation.hpp"

// SIMGPU_LOG: what really ran, whatever CUPTI made of it. Both functions need the device locked.

namespace simgpu {

void log_operation(const Operation& operation, Nanos start_ns, Nanos end_ns);
void flush_log();

}  // namespace simgpu
