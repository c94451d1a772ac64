#include "import/load.hpp"

#include "api/timelines.hpp"
#include "import/import.hpp"

namespace whyidle {

Result load(const std::vector<std::filesystem::path>& paths, const Options& options) {
  return make_result(analyze_paths(paths, options, {.timeline_limit = kImportTimelineLimit}),
                     options);
}

}  // namespace whyidle
