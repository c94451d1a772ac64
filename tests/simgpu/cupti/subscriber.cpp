#include "cupti/subscriber.hpp"

#include <cupti_runtime_cbid.h>

#include <string>
#include <string_view>

#include "core/context.hpp"

namespace simgpu {
namespace {

// The lists are made from CUPTI's headers when the build is configured.
constexpr const char* kDriverNames[] = {
#include "driver_names.inc"
};
constexpr const char* kRuntimeNames[] = {
#include "runtime_names.inc"
};
static_assert(std::size(kDriverNames) == CUPTI_DRIVER_TRACE_CBID_SIZE);
static_assert(std::size(kRuntimeNames) == CUPTI_RUNTIME_TRACE_CBID_SIZE);

/// A callback gets the function's own name, without the version of the runtime that added it.
struct RuntimeFunctionNames {
  RuntimeFunctionNames() {
    for (std::size_t id = 0; id < of_id.size(); ++id) {
      const std::string_view name = kRuntimeNames[id];
      of_id[id] = name.substr(0, name.rfind("_v"));
    }
  }
  std::array<std::string, CUPTI_RUNTIME_TRACE_CBID_SIZE> of_id;
};

CUpti_CallbackIdResource resource_id(Change change) {
  switch (change) {
    case Change::driver_started:
      return CUPTI_CBID_RESOURCE_CU_INIT_FINISHED;
    case Change::context_created:
      return CUPTI_CBID_RESOURCE_CONTEXT_CREATED;
    case Change::stream_created:
      return CUPTI_CBID_RESOURCE_STREAM_CREATED;
    case Change::stream_destroyed:
      return CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING;
    case Change::graph_created:
      return CUPTI_CBID_RESOURCE_GRAPH_CREATED;
    case Change::graph_destroyed:
      return CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING;
    case Change::executable_created:
      return CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED;
    case Change::executable_destroyed:
      break;
  }
  return CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING;
}

}  // namespace

bool Subscriber::subscribe(CUpti_CallbackFunc callback, void* data) {
  CUpti_CallbackFunc none = nullptr;
  if (!callback_.compare_exchange_strong(none, callback)) {
    return false;
  }
  data_ = data;
  return true;
}

void Subscriber::unsubscribe() {
  for (Switches& domain : switches_) {
    domain.set_all(false);
  }
  callback_ = nullptr;
}

void Subscriber::tell(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* details) {
  const CUpti_CallbackFunc callback = callback_;
  if (callback != nullptr && switches_[domain][id]) {
    const CudaForbidden forbidden("a CUPTI callback");
    callback(data_, domain, id, details);
  }
}

void Subscriber::tell_call(Call& call, CUpti_ApiCallbackSite site) {
  const bool is_runtime = call.api == Api::runtime;
  const auto domain = is_runtime ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API;
  if (!switches_[domain][call.id]) {
    return;
  }
  Context* context = this_thread().context;
  const CUpti_CallbackData details{
      .callbackSite = site,
      .functionName = is_runtime ? immortal<RuntimeFunctionNames>().of_id[call.id].c_str()
                                 : kDriverNames[call.id],
      .functionReturnValue = &call.result,
      .context = reinterpret_cast<CUcontext>(context),
      .contextUid = context != nullptr ? context_id(context->device) : 0,
      .correlationData = &call.observer_data,
      .correlationId = call.correlation};
  tell(domain, call.id, &details);
}

void Subscriber::tell_change(const ResourceChange& change) {
  CUpti_ResourceData details{};
  CUpti_GraphData graph{};
  if (change.change != Change::driver_started) {
    details.context = reinterpret_cast<CUcontext>(&primary_context(change.device));
  }
  switch (change.change) {
    case Change::stream_created:
    case Change::stream_destroyed:
      details.resourceHandle.stream = static_cast<CUstream>(change.handle);
      break;
    case Change::graph_created:
    case Change::graph_destroyed:
      graph.graph = static_cast<CUgraph>(change.handle);
      details.resourceDescriptor = &graph;
      break;
    case Change::executable_created:
    case Change::executable_destroyed:
      graph.graph = static_cast<CUgraph>(change.source_graph);
      graph.graphExec = static_cast<CUgraphExec>(change.handle);
      details.resourceDescriptor = &graph;
      break;
    default:
      break;
  }
  tell(CUPTI_CB_DOMAIN_RESOURCE, resource_id(change.change), &details);
}

void Subscriber::tell_fatal_error() {
  CUpti_StateData details{};
  details.notification.result = CUPTI_ERROR_UNKNOWN;
  details.notification.message = "a simulated fatal error";
  tell(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &details);
}

const char* callback_name(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < std::size(kDriverNames)) {
    return kDriverNames[id];
  }
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && id < std::size(kRuntimeNames)) {
    return kRuntimeNames[id];
  }
  return nullptr;
}

}  // namespace simgpu
