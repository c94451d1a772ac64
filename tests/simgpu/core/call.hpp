#pragma once

#include <cuda.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <driver_types.h>

#include <cstdint>
#include <type_traits>

#include "core/context.hpp"
#include "core/observer.hpp"

#define DRIVER_ID(name) CUPTI_DRIVER_TRACE_CBID_##name
#define RUNTIME_ID(name) CUPTI_RUNTIME_TRACE_CBID_##name

namespace simgpu {

/// What must exist before a call can work. The runtime makes it; the driver returns an error.
enum class Needs : std::uint8_t { nothing, driver, context };

CUresult prepare_call(Api api, Needs needs);
/// The call takes the next correlation id, unless it is nested.
Call enter_call(Api api, std::uint32_t id, bool nested);
void leave_call(Call& call, CUresult result);

/// Runs a body that returns a CUresult, or nothing if it cannot fail.
template <class Body>
CUresult result_of(const Body& body) {
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return CUDA_SUCCESS;
  } else {
    return body();
  }
}

template <class Body>
CUresult observed_call(Api api, std::uint32_t id, bool nested, const Body& body) {
  Call call = enter_call(api, id, nested);
  const CUresult result = result_of(body);
  leave_call(call, result);
  return result;
}

/// The frame of every entry point of the driver.
template <class Body>
CUresult driver_call(std::uint32_t id, Needs needs, const Body& body) {
  const CUresult ready = prepare_call(Api::driver, needs);
  return ready != CUDA_SUCCESS ? ready : observed_call(Api::driver, id, false, body);
}

/// The frame of every entry point of the runtime. The two APIs number their errors alike.
template <class Body>
cudaError_t runtime_call(std::uint32_t id, Needs needs, const Body& body) {
  CUresult result = prepare_call(Api::runtime, needs);
  if (result == CUDA_SUCCESS) {
    result = observed_call(Api::runtime, id, false, body);
  }
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
    this_thread().last_runtime_error = result;
  }
  return static_cast<cudaError_t>(result);
}

/// A runtime call that does its work through a driver call, which CUPTI reports too.
template <class Body>
cudaError_t runtime_call(std::uint32_t id, std::uint32_t driver_id, const Body& body) {
  return runtime_call(id, Needs::context,
                      [&] { return observed_call(Api::driver, driver_id, true, body); });
}

struct ErrorText {
  const char* name;
  const char* runtime_name;
  const char* description;
};

/// Null for a code that the simulated device never returns.
const ErrorText* describe_error(int code);

}  // namespace simgpu
