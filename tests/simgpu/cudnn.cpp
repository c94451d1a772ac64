// libcudnn: the backend API, with one engine for everything, and batch normalisation.
#include <library_types.h>

#include <cstddef>
#include <cstdint>

#include "core/hardware.hpp"
#include "core/kernels.hpp"

using namespace simgpu;

struct Handle {
  CUstream stream = nullptr;
};

namespace {

using Opaque = const void*;

constexpr int kMajor = 9;
constexpr int kMinor = 28;
constexpr int kPatch = 1;

// From cudnn_graph.h.
constexpr int kTypeInt64 = 3;
constexpr int kAttributeHeuristicResults = 202;
constexpr int kAttributeEngineOfConfiguration = 300;
constexpr int kAttributeEngineCount = 802;

int no_bytes(std::size_t* bytes) {
  *bytes = 0;
  return 0;
}

}  // namespace

// Each entry point names only the leading arguments that it reads. All return 0 for success.
#define ACCEPTED(entry_point) \
  int entry_point() {         \
    return 0;                 \
  }

#define LAUNCH(entry_point, kernel_name)                             \
  int entry_point(Handle* handle) {                                  \
    static Kernel& kernel = kernel_named(kernel_name);               \
    return launch_for_library(Api::runtime, kernel, handle->stream); \
  }

extern "C" {

std::size_t cudnnGetVersion() {
  return kMajor * 10000 + kMinor * 100 + kPatch;
}

std::size_t cudnnGetCudartVersion() {
  return kDriverVersion;
}

int cudnnGetProperty(libraryPropertyType property, int* value) {
  constexpr int kParts[] = {kMajor, kMinor, kPatch};
  *value = kParts[property];
  return 0;
}

const char* cudnnGetErrorString() {
  return "simulated cuDNN error";
}

void cudnnGetLastErrorString(char* text, std::size_t size) {
  if (size != 0) {
    *text = '\0';
  }
}

int cudnnCreate(Handle** handle) {
  *handle = new Handle;
  return 0;
}

int cudnnDestroy(Handle* handle) {
  delete handle;
  return 0;
}

int cudnnSetStream(Handle* handle, CUstream stream) {
  handle->stream = stream;
  return 0;
}

int cudnnGetStream(Handle* handle, CUstream* stream) {
  *stream = handle->stream;
  return 0;
}

int cudnnCreateTensorDescriptor(Opaque* descriptor) {
  *descriptor = "";
  return 0;
}

int cudnnBackendCreateDescriptor(int /*type*/, Opaque* descriptor) {
  *descriptor = "";
  return 0;
}

ACCEPTED(cudnnSetTensorNdDescriptor)
ACCEPTED(cudnnDestroyTensorDescriptor)
ACCEPTED(cudnnBackendSetAttribute)
ACCEPTED(cudnnBackendFinalize)
ACCEPTED(cudnnBackendDestroyDescriptor)

/// Every number is 0 and every list is empty, except that there is one engine.
int cudnnBackendGetAttribute(Opaque /*descriptor*/, int attribute, int type, std::int64_t wanted,
                             std::int64_t* count, void* values) {
  const bool is_engine =
      attribute == kAttributeHeuristicResults || attribute == kAttributeEngineOfConfiguration;
  if (count != nullptr) {
    *count = is_engine || type == kTypeInt64 ? 1 : 0;
  }
  if (type == kTypeInt64 && wanted > 0 && values != nullptr) {
    *static_cast<std::int64_t*>(values) = attribute == kAttributeEngineCount ? 1 : 0;
  }
  return 0;
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
    Handle* /*handle*/, int /*mode*/, int /*fusion*/, Opaque /*x*/, Opaque /*z*/, Opaque /*y*/,
    Opaque /*statistics*/, Opaque /*activation*/, std::size_t* bytes) {
  return no_bytes(bytes);
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(Handle* /*handle*/, int /*mode*/,
                                                      int /*fusion*/, Opaque /*x*/, Opaque /*y*/,
                                                      Opaque /*dy*/, Opaque /*dz*/, Opaque /*dx*/,
                                                      Opaque /*statistics*/, Opaque /*activation*/,
                                                      std::size_t* bytes) {
  return no_bytes(bytes);
}

int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(Handle* /*handle*/, int /*mode*/,
                                                         int /*fusion*/, Opaque /*activation*/,
                                                         Opaque /*x*/, std::size_t* bytes) {
  return no_bytes(bytes);
}

LAUNCH(cudnnBackendExecute, "simulated_cudnn_engine")
LAUNCH(cudnnBatchNormalizationForwardTrainingEx, "simulated_batch_norm_forward")
LAUNCH(cudnnBatchNormalizationForwardInference, "simulated_batch_norm_inference")
LAUNCH(cudnnBatchNormalizationBackwardEx, "simulated_batch_norm_backward")

}  // extern "C"
