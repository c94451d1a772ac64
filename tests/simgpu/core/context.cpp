#include "core/context.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "core/observer.hpp"
#include "core/settings.hpp"

namespace simgpu {
namespace {

std::atomic<CUresult> status = CUDA_ERROR_NOT_INITIALIZED;
std::atomic<Observer*> attached_observer = nullptr;

struct Contexts {
  Contexts() {
    for (int device = 0; device < kMaxDevices; ++device) {
      of_device[device].device = device;
    }
  }
  std::array<Context, kMaxDevices> of_device;
};

/// The real driver goes on without a word when this fails. Saying why saves a search.
void inject() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  if (path == nullptr || *path == '\0') {
    return;
  }
  const CudaForbidden forbidden("InitializeInjection");
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "InitializeInjection") : nullptr;
  if (entry == nullptr) {
    std::fprintf(stderr, "simgpu: nothing was injected: %s\n", dlerror());
    return;
  }
  reinterpret_cast<int (*)()>(entry)();
}

}  // namespace

CUresult start_driver() {
  if (status == CUDA_SUCCESS) {
    return CUDA_SUCCESS;
  }
  if (settings().visible_devices == 0) {
    return CUDA_ERROR_NO_DEVICE;
  }
  static std::once_flag once;
  std::call_once(once, [] {
    inject();
    pthread_atfork(nullptr, nullptr, [] { status = CUDA_ERROR_NOT_INITIALIZED; });
    status = CUDA_SUCCESS;
    announce({.change = Change::driver_started});
  });
  return status;
}

CUresult driver_status() {
  return status;
}

bool is_device(int device) {
  return device >= 0 && device < settings().visible_devices;
}

Context& primary_context(int device) {
  return immortal<Contexts>().of_device.at(device);
}

Context& activate_context(int device) {
  Context& context = primary_context(device);
  if (!context.active.exchange(true)) {
    announce({.change = Change::context_created, .device = device});
  }
  return context;
}

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

Observer* observer() {
  return attached_observer.load(std::memory_order_acquire);
}

void attach(Observer& new_observer) {
  attached_observer = &new_observer;
}

}  // namespace simgpu
