#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <string_view>

#include "core/observer.hpp"

namespace simgpu {

inline constexpr int kRegistersPerThread = 32;

/// A function of a module. It lives as long as the process.
struct Kernel {
  const char* name = "";
  std::atomic<std::uint32_t> loaded_on = 0;  ///< One bit per device.
};

Kernel& kernel_named(std::string_view name);

/// The runtime knows a kernel by the address of its host stub. `name` is not copied.
void register_kernel(const void* stub, const char* name);
Kernel* registered_kernel(const void* stub);

CUresult launch(Kernel* kernel, const LaunchShape& shape, void** arguments, CUstream stream);

/// A launch that a library such as cuBLAS makes for its caller, with the call that CUPTI sees.
/// Returns 0, which is success in all of them, or the error.
int launch_for_library(Api api, Kernel& kernel, CUstream stream);
/// As above, for a kernel with its own duration or effect.
int launch_for_library(Api api, Kernel& kernel, CUstream stream, Operation operation);

}  // namespace simgpu
