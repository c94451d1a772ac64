whyidle_library(report
  chrome_trace.cpp clocks.cpp diff_report.cpp
  json.cpp json_text.cpp lanes.cpp output_file.cpp prometheus.cpp summary.cpp summary_figures.cpp
  summary_ranks.cpp wording.cpp)
target_link_libraries(whyidle_report PUBLIC whyidle_analysis PRIVATE nlohmann_json::nlohmann_json)
include(page.cmake)
