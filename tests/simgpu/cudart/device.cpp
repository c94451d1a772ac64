// libcudart: devices, versions and errors.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <utility>

#include "core/call.hpp"
#include "core/hardware.hpp"
#include "core/settings.hpp"
#include "core/streams.hpp"

using namespace simgpu;

namespace {

cudaDeviceProp properties_of(int device) {
  const auto get = [device](cudaDeviceAttr name) { return device_attribute(name, device); };
  cudaDeviceProp properties{};
  std::snprintf(properties.name, sizeof properties.name, "%s", kDeviceName);
  properties.uuid = device_uuid(device);
  properties.totalGlobalMem = kDeviceBytes;
  properties.major = get(cudaDevAttrComputeCapabilityMajor);
  properties.minor = get(cudaDevAttrComputeCapabilityMinor);
  properties.multiProcessorCount = get(cudaDevAttrMultiProcessorCount);
  properties.warpSize = get(cudaDevAttrWarpSize);
  properties.maxThreadsPerBlock = get(cudaDevAttrMaxThreadsPerBlock);
  properties.maxThreadsPerMultiProcessor = get(cudaDevAttrMaxThreadsPerMultiProcessor);
  properties.maxBlocksPerMultiProcessor = get(cudaDevAttrMaxBlocksPerMultiprocessor);
  properties.maxThreadsDim[0] = get(cudaDevAttrMaxBlockDimX);
  properties.maxThreadsDim[1] = get(cudaDevAttrMaxBlockDimY);
  properties.maxThreadsDim[2] = get(cudaDevAttrMaxBlockDimZ);
  properties.maxGridSize[0] = get(cudaDevAttrMaxGridDimX);
  properties.maxGridSize[1] = get(cudaDevAttrMaxGridDimY);
  properties.maxGridSize[2] = get(cudaDevAttrMaxGridDimZ);
  properties.regsPerBlock = get(cudaDevAttrMaxRegistersPerBlock);
  properties.regsPerMultiprocessor = get(cudaDevAttrMaxRegistersPerMultiprocessor);
  properties.sharedMemPerBlock = get(cudaDevAttrMaxSharedMemoryPerBlock);
  properties.sharedMemPerBlockOptin = get(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  properties.sharedMemPerMultiprocessor = get(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  properties.reservedSharedMemPerBlock = get(cudaDevAttrReservedSharedMemoryPerBlock);
  properties.totalConstMem = get(cudaDevAttrTotalConstantMemory);
  properties.l2CacheSize = get(cudaDevAttrL2CacheSize);
  properties.memoryBusWidth = get(cudaDevAttrGlobalMemoryBusWidth);
  properties.asyncEngineCount = get(cudaDevAttrAsyncEngineCount);
  properties.pciBusID = get(cudaDevAttrPciBusId);
  properties.unifiedAddressing = get(cudaDevAttrUnifiedAddressing);
  properties.concurrentKernels = get(cudaDevAttrConcurrentKernels);
  properties.canMapHostMemory = get(cudaDevAttrCanMapHostMemory);
  properties.cooperativeLaunch = get(cudaDevAttrCooperativeLaunch);
  properties.streamPrioritiesSupported = get(cudaDevAttrStreamPrioritiesSupported);
  return properties;
}

template <class Body>
cudaError_t device_call(std::uint32_t id, int device, const Body& body) {
  return runtime_call(id, Needs::driver, [&] {
    return is_device(device) ? result_of(body) : CUDA_ERROR_INVALID_DEVICE;
  });
}

}  // namespace

cudaError_t cudaDriverGetVersion(int* version) {
  return runtime_call(RUNTIME_ID(cudaDriverGetVersion_v3020), Needs::nothing,
                      [&] { *version = kDriverVersion; });
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return runtime_call(RUNTIME_ID(cudaRuntimeGetVersion_v3020), Needs::nothing,
                      [&] { *version = kDriverVersion; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 0;
  return runtime_call(RUNTIME_ID(cudaGetDeviceCount_v3020), Needs::driver,
                      [&] { *count = settings().visible_devices; });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call(RUNTIME_ID(cudaGetDevice_v3020), Needs::driver,
                      [&] { *device = this_thread().device(); });
}

cudaError_t cudaSetDevice(int device) {
  return device_call(RUNTIME_ID(cudaSetDevice_v3020), device,
                     [&] { this_thread().context = &activate_context(device); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return device_call(RUNTIME_ID(cudaGetDeviceProperties_v12000), device,
                     [&] { *properties = properties_of(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return device_call(RUNTIME_ID(cudaDeviceGetAttribute_v5000), device,
                     [&] { *value = device_attribute(attribute, device); });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return device_call(RUNTIME_ID(cudaDeviceGetPCIBusId_v4010), device, [&] {
    std::snprintf(text, size, "0000:%02x:00.0", device_attribute(cudaDevAttrPciBusId, device));
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return device_call(RUNTIME_ID(cudaDeviceCanAccessPeer_v4000), device,
                     [&] { *can_access = is_device(peer) && peer != device ? 1 : 0; });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  return device_call(RUNTIME_ID(cudaDeviceEnablePeerAccess_v4000), peer, [] {});
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(RUNTIME_ID(cudaDeviceSynchronize_v3020), DRIVER_ID(cuCtxSynchronize),
                      synchronize_device);
}

cudaError_t cudaGetLastError() {
  runtime_call(RUNTIME_ID(cudaGetLastError_v3020), Needs::nothing, [] {});
  return static_cast<cudaError_t>(std::exchange(this_thread().last_runtime_error, 0));
}

cudaError_t cudaPeekAtLastError() {
  runtime_call(RUNTIME_ID(cudaPeekAtLastError_v3020), Needs::nothing, [] {});
  return static_cast<cudaError_t>(this_thread().last_runtime_error);
}

const char* cudaGetErrorName(cudaError_t error) {
  const ErrorText* text = describe_error(error);
  return text != nullptr ? text->runtime_name : "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
  const ErrorText* text = describe_error(error);
  return text != nullptr ? text->description : "unrecognized error code";
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  return runtime_call(RUNTIME_ID(cudaGetDriverEntryPointByVersion_v12050), Needs::driver, [&] {
    return cuGetProcAddress(name, function, static_cast<int>(version), flags,
                            reinterpret_cast<CUdriverProcAddressQueryResult*>(status));
  });
}

// Their header comes with the toolkit only.
extern "C" cudaError_t cudaProfilerStart() {
  return runtime_call(RUNTIME_ID(cudaProfilerStart_v4000), Needs::context, [] {});
}

extern "C" cudaError_t cudaProfilerStop() {
  return runtime_call(RUNTIME_ID(cudaProfilerStop_v4000), Needs::context, [] {});
}
