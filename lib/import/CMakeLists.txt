whyidle_library(import
  event_sorter.cpp import.cpp input_file.cpp json_framer.cpp json_scan.cpp load.cpp
  missing_work.cpp python_frames.cpp pytorch_collectives.cpp pytorch_events.cpp pytorch_trace.cpp
  report_fields.cpp report_parts.cpp stored_report.cpp trace_fields.cpp)
target_link_libraries(whyidle_import
  PUBLIC whyidle_analysis
  PRIVATE whyidle_capture_file nlohmann_json::nlohmann_json simdjson::simdjson ZLIB::ZLIB)
