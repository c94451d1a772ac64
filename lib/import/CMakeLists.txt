whyidle_library(import
  event_sorter.cpp import.cpp input_file.cpp json_framer.cpp json_scan.cpp missing_work.cpp
  nsight_events.cpp nsight_export.cpp nsight_nccl.cpp numbered_steps.cpp progress.cpp
  python_frames.cpp pytorch_collectives.cpp pytorch_events.cpp pytorch_trace.cpp rank_list.cpp
  recordings.cpp report_fields.cpp report_parts.cpp spread.cpp sqlite_file.cpp stored_report.cpp
  trace_fields.cpp whole_job.cpp)
target_link_libraries(whyidle_import
  PUBLIC whyidle_analysis
  PRIVATE whyidle_capture_file whyidle_sqlite nlohmann_json::nlohmann_json simdjson::simdjson
    Threads::Threads ZLIB::ZLIB)
