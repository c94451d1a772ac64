// libcudart: kernels, and the entry points behind nvcc's registration code and <<<>>>.
#include <cuda_runtime_api.h>

#include <vector>

#include "core/call.hpp"
#include "core/hardware.hpp"
#include "core/kernels.hpp"

using namespace simgpu;

namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};

/// A stack, because a kernel's arguments may launch kernels while they are evaluated.
thread_local std::vector<Configuration> configurations;

CUresult launch_stub(const void* stub, const Configuration& configuration, void** arguments) {
  const auto& [grid, block, shared_bytes, stream] = configuration;
  const LaunchShape shape{{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared_bytes};
  return launch(registered_kernel(stub), shape, arguments, stream);
}

}  // namespace

extern "C" {

// Registration runs in the constructors of other libraries and does not start the driver.
void** __cudaRegisterFatBinary(void* /*binary*/) {
  static void* handle = nullptr;
  return &handle;
}

void __cudaRegisterFunction(void** /*binary*/, const char* stub, char* /*device_function*/,
                            const char* name) {
  register_kernel(stub, name);
}

void __cudaRegisterVar() {}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}

char __cudaInitModule() {
  return 1;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  if (configurations.empty()) {
    return cudaErrorMissingConfiguration;
  }
  const Configuration& top = configurations.back();
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *stream = top.stream;
  configurations.pop_back();
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
  return runtime_call(RUNTIME_ID(__cudaGetKernel_v13000), Needs::driver, [&] { *kernel = stub; });
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(__cudaLaunchKernel_v13000), DRIVER_ID(cuLaunchKernel), [&] {
    return launch_stub(kernel, {grid, block, shared_bytes, stream}, arguments);
  });
}

}  // extern "C"

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return runtime_call(RUNTIME_ID(cudaLaunchKernel_v7000), DRIVER_ID(cuLaunchKernel), [&] {
    return launch_stub(stub, {grid, block, shared_bytes, stream}, arguments);
  });
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                                        size_t shared_bytes, cudaStream_t stream) {
  return runtime_call(
      RUNTIME_ID(cudaLaunchCooperativeKernel_v9000), DRIVER_ID(cuLaunchCooperativeKernel),
      [&] { return launch_stub(stub, {grid, block, shared_bytes, stream}, arguments); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* stub,
                                void** arguments) {
  return runtime_call(RUNTIME_ID(cudaLaunchKernelExC_v11060), DRIVER_ID(cuLaunchKernelEx), [&] {
    return launch_stub(
        stub, {launch->gridDim, launch->blockDim, launch->dynamicSmemBytes, launch->stream},
        arguments);
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*stub*/) {
  return runtime_call(RUNTIME_ID(cudaFuncGetAttributes_v3020), Needs::context, [&] {
    const auto get = [](cudaDeviceAttr name) { return device_attribute(name, 0); };
    *attributes = {};
    attributes->maxThreadsPerBlock = get(cudaDevAttrMaxThreadsPerBlock);
    attributes->maxDynamicSharedSizeBytes = get(cudaDevAttrMaxSharedMemoryPerBlock);
    attributes->numRegs = kRegistersPerThread;
    attributes->ptxVersion = attributes->binaryVersion =
        10 * get(cudaDevAttrComputeCapabilityMajor) + get(cudaDevAttrComputeCapabilityMinor);
  });
}

cudaError_t cudaFuncSetAttribute(const void* /*stub*/, cudaFuncAttribute /*name*/, int /*value*/) {
  return runtime_call(RUNTIME_ID(cudaFuncSetAttribute_v9000), Needs::context, [] {});
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* blocks, const void* /*stub*/, int threads, size_t /*shared_bytes*/, unsigned /*flags*/) {
  return runtime_call(RUNTIME_ID(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags_v7000),
                      Needs::context, [&] { *blocks = resident_blocks(threads); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub,
                                                          int threads, size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, stub, threads, shared_bytes,
                                                                cudaOccupancyDefault);
}
