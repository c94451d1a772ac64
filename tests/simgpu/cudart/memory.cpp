// libcudart: allocations, copies and memsets.
#include "core/memory.hpp"

#include <cuda_runtime_api.h>

#include "core/call.hpp"
#include "core/hardware.hpp"

using namespace simgpu;

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return runtime_call(RUNTIME_ID(cudaMalloc_v3020), DRIVER_ID(cuMemAlloc_v2),
                      [&] { return allocate(address, bytes, MemoryKind::device); });
}

cudaError_t cudaMallocHost(void** address, size_t bytes) {
  return runtime_call(RUNTIME_ID(cudaMallocHost_v3020), DRIVER_ID(cuMemHostAlloc),
                      [&] { return allocate(address, bytes, MemoryKind::pinned); });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return runtime_call(RUNTIME_ID(cudaHostAlloc_v3020), DRIVER_ID(cuMemHostAlloc),
                      [&] { return allocate(address, bytes, MemoryKind::pinned); });
}

cudaError_t cudaFree(void* address) {
  return runtime_call(RUNTIME_ID(cudaFree_v3020), DRIVER_ID(cuMemFree_v2),
                      [&] { return release(address); });
}

cudaError_t cudaFreeHost(void* address) {
  return runtime_call(RUNTIME_ID(cudaFreeHost_v3020), DRIVER_ID(cuMemFreeHost),
                      [&] { return release(address); });
}

cudaError_t cudaHostRegister(void* address, size_t bytes, unsigned /*flags*/) {
  return runtime_call(RUNTIME_ID(cudaHostRegister_v4000), DRIVER_ID(cuMemHostRegister_v2),
                      [&] { return pin(address, bytes); });
}

cudaError_t cudaHostUnregister(void* address) {
  return runtime_call(RUNTIME_ID(cudaHostUnregister_v4000), DRIVER_ID(cuMemHostUnregister),
                      [&] { return unpin(address); });
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return runtime_call(RUNTIME_ID(cudaMemGetInfo_v3020), Needs::context, [&] {
    *free_bytes = free_device_bytes();
    *total_bytes = kDeviceBytes;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return runtime_call(RUNTIME_ID(cudaPointerGetAttributes_v4000), Needs::driver, [&] {
    const Place place = place_of(address);
    void* pointer = const_cast<void*>(address);
    switch (place.kind) {
      case MemoryKind::pageable:
        *attributes = {cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, pointer};
        break;
      case MemoryKind::pinned:
        *attributes = {cudaMemoryTypeHost, place.device, pointer, pointer};
        break;
      case MemoryKind::device:
        *attributes = {cudaMemoryTypeDevice, place.device, pointer, nullptr};
        break;
    }
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/) {
  return runtime_call(RUNTIME_ID(cudaMemcpy_v3020), DRIVER_ID(cuMemcpy),
                      [&] { return copy(to, from, bytes); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaMemcpyAsync_v3020), DRIVER_ID(cuMemcpyAsync),
                      [&] { return copy_async(to, from, bytes, stream); });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                size_t bytes, cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaMemcpyPeerAsync_v4000), DRIVER_ID(cuMemcpyPeerAsync),
                      [&] { return copy_async(to, from, bytes, stream); });
}

cudaError_t cudaMemset(void* address, int byte, size_t bytes) {
  return runtime_call(RUNTIME_ID(cudaMemset_v3020), DRIVER_ID(cuMemsetD8_v2),
                      [&] { return fill_async(address, byte, bytes, nullptr); });
}

cudaError_t cudaMemsetAsync(void* address, int byte, size_t bytes, cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaMemsetAsync_v3020), DRIVER_ID(cuMemsetD8Async),
                      [&] { return fill_async(address, byte, bytes, stream); });
}
