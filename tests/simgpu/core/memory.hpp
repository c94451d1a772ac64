#pragma once

#include <cuda.h>

#include <cstddef>

#include "core/operation.hpp"

// Device memory is host memory that is mapped and mostly never touched.

namespace simgpu {

/// Larger copies, memsets and collectives take their time but move no bytes, which spares the CPU.
inline constexpr std::size_t kMaxMovedBytes = std::size_t{256} << 10;

CUresult allocate(void** address, std::size_t bytes, MemoryKind kind);
/// Waits for the device first, as the real calls do.
CUresult release(void* address);
CUresult pin(void* address, std::size_t bytes);
CUresult unpin(void* address);

Place place_of(const void* address);
std::size_t used_device_bytes(int device);
std::size_t free_device_bytes();

/// Returns when the real asynchronous call would.
CUresult copy_async(void* to, const void* from, std::size_t bytes, CUstream stream);
CUresult copy(void* to, const void* from, std::size_t bytes);
CUresult fill_async(void* address, int byte, std::size_t bytes, CUstream stream);

}  // namespace simgpu
