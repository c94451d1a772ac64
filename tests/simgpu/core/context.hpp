#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>

namespace simgpu {

/// Starts the driver, once per process, which loads CUDA_INJECTION64_PATH.
CUresult start_driver();
/// Success if the driver has been started, and by this process rather than before a fork.
CUresult driver_status();

/// A device's primary context. There are no others.
struct Context {
  int device = 0;
  std::atomic<bool> active = false;
};

constexpr std::uint32_t context_id(int device) {
  return static_cast<std::uint32_t>(device) + 1;
}

bool is_device(int device);
Context& primary_context(int device);
/// Creates the context if this is its first use.
Context& activate_context(int device);

struct ThreadState {
  Context* context = nullptr;
  std::uint32_t correlation = 0;       ///< Of the latest call.
  const char* forbidden_in = nullptr;  ///< Where the thread is, if it may not call CUDA there.
  int last_runtime_error = 0;

  int device() const { return context != nullptr ? context->device : 0; }
};

ThreadState& this_thread();

/// While it lives, a CUDA call on this thread ends the process.
class CudaForbidden {
 public:
  explicit CudaForbidden(const char* where) : outer_(this_thread().forbidden_in) {
    this_thread().forbidden_in = where;
  }
  ~CudaForbidden() { this_thread().forbidden_in = outer_; }
  CudaForbidden(const CudaForbidden&) = delete;
  CudaForbidden& operator=(const CudaForbidden&) = delete;

 private:
  const char* outer_;
};

}  // namespace simgpu
