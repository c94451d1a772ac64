#pragma once

#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "core/observer.hpp"

namespace simgpu {

/// One switch for each callback id of a domain. The driver's domain has the most.
class Switches {
 public:
  /// Ids of a newer CUPTI are accepted and never come up.
  void set(std::uint32_t id, bool on) {
    if (id < on_.size()) {
      on_[id] = on;
    }
  }
  void set_all(bool on) {
    for (auto& one : on_) {
      one = on;
    }
  }
  bool operator[](std::uint32_t id) const { return id < on_.size() && on_[id]; }

 private:
  std::array<std::atomic<bool>, CUPTI_DRIVER_TRACE_CBID_SIZE> on_{};
};

/// The one client of the callback API.
class Subscriber {
 public:
  /// False if there is one already.
  bool subscribe(CUpti_CallbackFunc callback, void* data);
  void unsubscribe();
  bool is_subscribed() const { return callback_ != nullptr; }

  Switches& switches(CUpti_CallbackDomain domain) { return switches_.at(domain); }

  void tell_call(Call& call, CUpti_ApiCallbackSite site);
  void tell_change(const ResourceChange& change);
  void tell_fatal_error();

 private:
  void tell(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* details);

  std::atomic<CUpti_CallbackFunc> callback_ = nullptr;
  std::atomic<void*> data_ = nullptr;
  std::array<Switches, CUPTI_CB_DOMAIN_SIZE> switches_;
};

/// As in CUPTI's headers, such as "cudaLaunchKernel_v7000". Null if there is no such id.
const char* callback_name(CUpti_CallbackDomain domain, CUpti_CallbackId id);

}  // namespace simgpu
