// libnvidia-ml: what PyTorch asks before it starts CUDA. Other entry points are absent, as they
// are from an old driver, because NVML's clients look them up by name.
#include "core/hardware.hpp"
#include "core/settings.hpp"

extern "C" {

int nvmlInit() {
  return 0;
}

int nvmlInit_v2() {
  return 0;
}

int nvmlShutdown() {
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  // Not settings(): a program may still set the variables between this and starting CUDA.
  *count = simgpu::Settings().installed_devices;
  return 0;
}

int nvmlSystemGetCudaDriverVersion_v2(int* version) {
  *version = simgpu::kDriverVersion;
  return 0;
}

}  // extern "C"
