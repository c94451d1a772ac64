#pragma once

#include "events/event.hpp"

namespace whyidle {

/// The recorder's clock. It reads the same as CLOCK_REALTIME, which CUPTI stamps records with,
/// until someone sets that clock; this one then runs on without a jump. Any thread.
Nanos now_ns() noexcept;

}  // namespace whyidle
