// libcublasLt: each product is one kernel, launched through the driver. Descriptors hold nothing.
#include <cstddef>
#include <cstdint>

#include "core/kernels.hpp"

using namespace simgpu;

namespace {

using Opaque = const void*;

/// cublasLtMatmulHeuristicResult_t
struct Heuristic {
  std::uint64_t algorithm[8];
  std::size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

}  // namespace

// Each entry point names only the leading arguments that it reads. All return 0 for success.
#define EMPTY_OBJECT(prefix)           \
  int prefix##Create(Opaque* object) { \
    *object = "";                      \
    return 0;                          \
  }                                    \
  int prefix##Destroy() {              \
    return 0;                          \
  }

#define DESCRIPTOR(prefix)     \
  EMPTY_OBJECT(prefix)         \
  int prefix##SetAttribute() { \
    return 0;                  \
  }

extern "C" {

EMPTY_OBJECT(cublasLt)
DESCRIPTOR(cublasLtMatmulDesc)
DESCRIPTOR(cublasLtMatmulPreference)
DESCRIPTOR(cublasLtMatrixLayout)

std::size_t cublasLtGetVersion() {
  return 130400;
}

int cublasLtMatmulAlgoGetHeuristic(Opaque /*handle*/, Opaque /*product*/, Opaque /*a*/,
                                   Opaque /*b*/, Opaque /*c*/, Opaque /*d*/, Opaque /*preference*/,
                                   int /*wanted*/, void* results, int* found) {
  *static_cast<Heuristic*>(results) = {};
  *found = 1;
  return 0;
}

int cublasLtMatmul(Opaque /*handle*/, Opaque /*product*/, Opaque /*alpha*/, Opaque /*a*/,
                   Opaque /*a_layout*/, Opaque /*b*/, Opaque /*b_layout*/, Opaque /*beta*/,
                   Opaque /*c*/, Opaque /*c_layout*/, Opaque /*d*/, Opaque /*d_layout*/,
                   Opaque /*algorithm*/, Opaque /*workspace*/, std::size_t /*workspace_bytes*/,
                   CUstream stream) {
  static Kernel& kernel = kernel_named("simulated_lt_gemm");
  return launch_for_library(Api::driver, kernel, stream);
}

}  // extern "C"
