#pragma once

#include <memory>

#include "recorder/device_source.hpp"

namespace whyidle::cupti {

/// Finds CUPTI, subscribes, and starts tracing. It calls nothing in the driver, so it is safe
/// inside cuInit. One source at a time. Throws Error, with the remedy.
std::unique_ptr<DeviceSource> start_source();

}  // namespace whyidle::cupti
