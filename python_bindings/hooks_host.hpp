#pragma once

namespace whyidle::python {

/// Whether torch.profiler has been started in this process. From then on, CUPTI is its.
bool has_yielded_to_profiler() noexcept;

}  // namespace whyidle::python
