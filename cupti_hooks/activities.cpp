#include "cupti_hooks/activities.hpp"

#include <array>

namespace whyidle::cupti {
namespace {

// KERNEL would serialise the device, and GRAPH_TRACE would hide a graph's kernels. Syncs are taken
// from their calls: SYNCHRONIZATION would add a record for every event query.
constexpr std::array kRequiredKinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                    CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET};
constexpr std::array kOptionalKinds{CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_OVERHEAD,
                                    CUPTI_ACTIVITY_KIND_DEVICE};

}  // namespace

// Calls go on last and off first: a launch whose operation never comes would hold the watermark.
void Activities::enable() {
  for (const CUpti_ActivityKind kind : kRequiredKinds) {
    api_.check(enable_kind(kind), "cuptiActivityEnable");
  }
  for (const CUpti_ActivityKind kind : kOptionalKinds) {
    enable_kind(kind);
  }
  enable_calls(api_.enable_runtime_call, calls_.runtime, CUPTI_ACTIVITY_KIND_RUNTIME);
  enable_calls(api_.enable_driver_call, calls_.driver, CUPTI_ACTIVITY_KIND_DRIVER);
}

void Activities::disable() {
  for (const auto& [enable_one, calls] : std::exchange(enabled_calls_, {})) {
    for (const auto& [id, call] : *calls) {
      enable_one(id, 0);
    }
  }
  for (; !enabled_kinds_.empty(); enabled_kinds_.pop_back()) {
    api_.disable(enabled_kinds_.back());
  }
}

CUptiResult Activities::enable_kind(CUpti_ActivityKind kind) {
  const CUptiResult result = api_.enable(kind);
  if (result == CUPTI_SUCCESS) {
    enabled_kinds_.push_back(kind);
  }
  return result;
}

/// Most of a job's calls are cudaGetDevice and the like, so where it can be, each is chosen.
void Activities::enable_calls(CuptiApi::EnableCall enable_one, const Calls& calls,
                              CUpti_ActivityKind whole_kind) {
  bool any_enabled = false;
  if (enable_one != nullptr) {
    for (const auto& [id, call] : calls) {
      any_enabled = enable_one(id, 1) == CUPTI_SUCCESS || any_enabled;
    }
  }
  if (any_enabled) {
    enabled_calls_.emplace_back(enable_one, &calls);
  } else {
    api_.check(enable_kind(whole_kind), "cuptiActivityEnable");
  }
}

}  // namespace whyidle::cupti
