// libcublas: each product is one kernel, launched through the runtime.
#include "core/kernels.hpp"

using namespace simgpu;

struct Handle {
  CUstream stream = nullptr;
  int math_mode = 0;
  int pointer_mode = 0;
};

// Each entry point names only the leading arguments that it reads. All return 0 for success.
#define PRODUCT(entry_point, kernel_name)                            \
  int entry_point(Handle* handle) {                                  \
    static Kernel& kernel = kernel_named(kernel_name);               \
    return launch_for_library(Api::runtime, kernel, handle->stream); \
  }

extern "C" {

int cublasCreate_v2(Handle** handle) {
  *handle = new Handle;
  return 0;
}

int cublasDestroy_v2(Handle* handle) {
  delete handle;
  return 0;
}

int cublasSetStream_v2(Handle* handle, CUstream stream) {
  handle->stream = stream;
  return 0;
}

int cublasGetStream_v2(Handle* handle, CUstream* stream) {
  *stream = handle->stream;
  return 0;
}

int cublasSetMathMode(Handle* handle, int mode) {
  handle->math_mode = mode;
  return 0;
}

int cublasGetMathMode(Handle* handle, int* mode) {
  *mode = handle->math_mode;
  return 0;
}

int cublasSetPointerMode_v2(Handle* handle, int mode) {
  handle->pointer_mode = mode;
  return 0;
}

int cublasGetPointerMode_v2(Handle* handle, int* mode) {
  *mode = handle->pointer_mode;
  return 0;
}

int cublasSetWorkspace_v2() {
  return 0;
}

int cublasSetSmCountTarget() {
  return 0;
}

PRODUCT(cublasSgemm_v2, "simulated_sgemm")
PRODUCT(cublasDgemm_v2, "simulated_dgemm")
PRODUCT(cublasSgemmEx, "simulated_gemm")
PRODUCT(cublasGemmEx, "simulated_gemm")
PRODUCT(cublasSgemmStridedBatched, "simulated_sgemm_batched")
PRODUCT(cublasDgemmStridedBatched, "simulated_dgemm_batched")
PRODUCT(cublasGemmStridedBatchedEx, "simulated_gemm_batched")
PRODUCT(cublasSgemv_v2, "simulated_sgemv")
PRODUCT(cublasDgemv_v2, "simulated_dgemv")
PRODUCT(cublasSdot_v2, "simulated_dot")
PRODUCT(cublasDdot_v2, "simulated_dot")
PRODUCT(cublasDotEx, "simulated_dot")

}  // extern "C"
