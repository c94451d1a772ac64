#include "api/device.hpp"
#include "whyidle/error.hpp"

namespace whyidle {

void prepare_device(recorder::Setup& /*setup*/) {
  throw Error(ErrorCode::unavailable, "this whyidle was built without live capture",
              "Build it with -DWHYIDLE_CUDA=ON.");
}

}  // namespace whyidle
