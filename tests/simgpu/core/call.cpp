#include "core/call.hpp"

#include <array>
#include <atomic>
#include <string>
#include <utility>

#include "core/settings.hpp"

namespace simgpu {
namespace {

std::uint32_t next_correlation() {
  static std::atomic<std::uint32_t> next = [] {
    const FaultOnset& calls_before_wrap = settings().faults.wrap_ids;
    return calls_before_wrap ? static_cast<std::uint32_t>(-*calls_before_wrap) : 1;
  }();
  return next.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

CUresult prepare_call(Api api, Needs needs) {
  ThreadState& thread = this_thread();
  if (thread.forbidden_in != nullptr) {
    fail(std::string("CUDA must not be called from inside ") + thread.forbidden_in);
  }
  if (needs == Needs::nothing) {
    return CUDA_SUCCESS;
  }
  const CUresult status = api == Api::runtime ? start_driver() : driver_status();
  if (status != CUDA_SUCCESS || needs == Needs::driver || thread.context != nullptr) {
    return status;
  }
  if (api == Api::driver) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  thread.context = &activate_context(0);
  return CUDA_SUCCESS;
}

Call enter_call(Api api, std::uint32_t id, bool nested) {
  Call call{.api = api, .id = id, .nested = nested};
  // Before the driver starts, and in a forked child, nobody is listening.
  if (driver_status() != CUDA_SUCCESS) {
    return call;
  }
  ThreadState& thread = this_thread();
  if (!nested) {
    thread.correlation = next_correlation();
  }
  call.correlation = thread.correlation;
  if (Observer* listener = observer()) {
    call.start_ns = now_ns();
    listener->call_entered(call);
  }
  return call;
}

void leave_call(Call& call, CUresult result) {
  if (call.start_ns != 0) {
    call.end_ns = now_ns();
    call.result = result;
    observer()->call_left(call);
  }
}

const ErrorText* describe_error(int code) {
  static constexpr auto kErrors = std::to_array<std::pair<int, ErrorText>>({
      {0, {"CUDA_SUCCESS", "cudaSuccess", "no error"}},
      {1, {"CUDA_ERROR_INVALID_VALUE", "cudaErrorInvalidValue", "invalid argument"}},
      {2, {"CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation", "out of memory"}},
      {3, {"CUDA_ERROR_NOT_INITIALIZED", "cudaErrorInitializationError", "initialization error"}},
      {100, {"CUDA_ERROR_NO_DEVICE", "cudaErrorNoDevice", "no CUDA-capable device is detected"}},
      {101, {"CUDA_ERROR_INVALID_DEVICE", "cudaErrorInvalidDevice", "invalid device ordinal"}},
      {201, {"CUDA_ERROR_INVALID_CONTEXT", "cudaErrorDeviceUninitialized", "invalid context"}},
      {400, {"CUDA_ERROR_INVALID_HANDLE", "cudaErrorInvalidResourceHandle", "invalid handle"}},
      {401, {"CUDA_ERROR_ILLEGAL_STATE", "cudaErrorIllegalState", "not legal in this state"}},
      {500, {"CUDA_ERROR_NOT_FOUND", "cudaErrorSymbolNotFound", "named symbol not found"}},
      {600, {"CUDA_ERROR_NOT_READY", "cudaErrorNotReady", "device not ready"}},
      {801, {"CUDA_ERROR_NOT_SUPPORTED", "cudaErrorNotSupported", "operation not supported"}},
      {900,
       {"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "cudaErrorStreamCaptureUnsupported",
        "operation not permitted when stream is capturing"}},
  });
  for (const auto& [known, text] : kErrors) {
    if (known == code) {
      return &text;
    }
  }
  return nullptr;
}

}  // namespace simgpu
