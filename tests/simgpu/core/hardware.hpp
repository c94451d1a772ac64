#pragma once

#include <cuda.h>

#include <cstddef>

// What the device says about itself. Its limits are an A100's, so that PyTorch takes usual paths.

namespace simgpu {

inline constexpr const char* kDeviceName = "Simulated GPU";
inline constexpr std::size_t kDeviceBytes = std::size_t{80} << 30;
inline constexpr int kDriverVersion = 13020;
inline constexpr int kClockKhz = 1'410'000;

/// The runtime numbers attributes as the driver does. An unknown one ends the process.
int device_attribute(int attribute, int device);
CUuuid device_uuid(int device);
int resident_blocks(int threads_per_block);

}  // namespace simgpu
