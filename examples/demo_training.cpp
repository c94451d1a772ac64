// A stand-in for a training job, with a data loader that is too slow. It needs only the NVIDIA
// driver: no nvcc, no CUDA runtime, and nothing of whyidle but the names of two NVTX ranges.
//
//   whyidle run -- demo_training [STEPS [LOADER_MS]]
#include <cuda.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>

namespace {

constexpr unsigned kBlocks = 256;
constexpr unsigned kThreads = 256;
constexpr std::size_t kBatchValues = std::size_t{kBlocks} * kThreads;
constexpr int kLayers = 24;

// Each thread takes one value through `rounds` dependent multiply-adds.
constexpr const char* kLayerPtx = R"(
.version 6.0
.target sm_50
.address_size 64

.visible .entry layer(.param .u64 values, .param .u32 rounds)
{
  .reg .pred %again;
  .reg .f32 %value;
  .reg .u32 %block, %width, %thread, %index, %left;
  .reg .u64 %address, %offset;

  ld.param.u64 %address, [values];
  ld.param.u32 %left, [rounds];
  mov.u32 %block, %ctaid.x;
  mov.u32 %width, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %index, %block, %width, %thread;
  mul.wide.u32 %offset, %index, 4;
  cvta.to.global.u64 %address, %address;
  add.u64 %address, %address, %offset;
  ld.global.f32 %value, [%address];
NEXT:
  fma.rn.f32 %value, %value, 0f3F7FBE77, 0f3A83126F;
  sub.u32 %left, %left, 1;
  setp.ne.u32 %again, %left, 0;
  @%again bra NEXT;
  st.global.f32 [%address], %value;
  ret;
}
)";

/// A function of the driver's that throws if it fails.
template <typename Function>
class DriverCall {
 public:
  explicit DriverCall(const char* name) : name_(name) {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
    function_ = driver != nullptr ? reinterpret_cast<Function*>(dlsym(driver, name)) : nullptr;
    if (function_ == nullptr) {
      throw std::runtime_error("there is no NVIDIA driver with " + name_);
    }
  }

  template <typename... Arguments>
  void operator()(Arguments... arguments) const {
    if (const CUresult result = function_(arguments...); result != CUDA_SUCCESS) {
      throw std::runtime_error(name_ + " failed with error " + std::to_string(result));
    }
  }

 private:
  std::string name_;
  Function* function_;
};

struct Driver {
  DriverCall<decltype(cuInit)> init{"cuInit"};
  DriverCall<decltype(cuDeviceGet)> get_device{"cuDeviceGet"};
  DriverCall<decltype(cuDevicePrimaryCtxRetain)> retain_context{"cuDevicePrimaryCtxRetain"};
  DriverCall<decltype(cuCtxSetCurrent)> set_context{"cuCtxSetCurrent"};
  DriverCall<decltype(cuModuleLoadData)> load_module{"cuModuleLoadData"};
  DriverCall<decltype(cuModuleGetFunction)> get_function{"cuModuleGetFunction"};
  DriverCall<decltype(cuMemAlloc_v2)> allocate{"cuMemAlloc_v2"};
  DriverCall<decltype(cuMemAllocHost_v2)> allocate_pinned{"cuMemAllocHost_v2"};
  DriverCall<decltype(cuMemcpyHtoDAsync_v2)> copy_to_device{"cuMemcpyHtoDAsync_v2"};
  DriverCall<decltype(cuLaunchKernel)> launch{"cuLaunchKernel"};
  DriverCall<decltype(cuStreamSynchronize)> synchronize{"cuStreamSynchronize"};
};

class Range {
 public:
  explicit Range(const char* name) { nvtxRangePushA(name); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { nvtxRangePop(); }
};

void load_batch(std::span<float> batch, int step, std::chrono::milliseconds delay) {
  const Range range("whyidle.data_loader");
  std::this_thread::sleep_for(delay);  // Where a real loader reads and decodes.
  std::ranges::fill(batch, static_cast<float>(step));
}

void train(int steps, std::chrono::milliseconds loader_delay) {
  const Driver cuda;
  CUdevice device = 0;
  CUcontext context = nullptr;
  cuda.init(0U);
  cuda.get_device(&device, 0);
  cuda.retain_context(&context, device);
  cuda.set_context(context);

  CUmodule module = nullptr;
  CUfunction layer = nullptr;
  cuda.load_module(&module, kLayerPtx);
  cuda.get_function(&layer, module, "layer");

  constexpr std::size_t kBatchBytes = kBatchValues * sizeof(float);
  void* batch = nullptr;
  CUdeviceptr values = 0;
  cuda.allocate_pinned(&batch, kBatchBytes);
  cuda.allocate(&values, kBatchBytes);

  unsigned rounds = 100'000;
  std::array<void*, 2> parameters{&values, &rounds};
  for (int step = 0; step < steps; ++step) {
    const Range range("whyidle.step");
    load_batch({static_cast<float*>(batch), kBatchValues}, step, loader_delay);
    cuda.copy_to_device(values, batch, kBatchBytes, nullptr);
    for (int i = 0; i < kLayers; ++i) {
      cuda.launch(layer, kBlocks, 1U, 1U, kThreads, 1U, 1U, 0U, nullptr, parameters.data(),
                  nullptr);
    }
    cuda.synchronize(nullptr);
  }
  std::cout << "Trained for " << steps << " steps.\n" << std::flush;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    train(argc > 1 ? std::stoi(argv[1]) : 60,
          std::chrono::milliseconds(argc > 2 ? std::stoi(argv[2]) : 10));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "demo_training: " << error.what() << '\n';
    return 1;
  }
}
