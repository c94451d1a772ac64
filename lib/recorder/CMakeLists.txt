# What `whyidle run` shares with the recorder: the options, and the layout of the output folder.
whyidle_library(run_folder
  capture_name.cpp options.cpp run_folder.cpp run_report.cpp window_plan.cpp)
target_link_libraries(whyidle_run_folder PUBLIC whyidle_capture_file whyidle_report)

whyidle_library(recorder
  capture_output.cpp clock.cpp consumer.cpp feed.cpp marks.cpp message.cpp open_spans.cpp
  process.cpp publish.cpp recorder.cpp signal.cpp stretch_filter.cpp worker.cpp)
target_sources(whyidle_recorder PRIVATE
  mark_names.cpp overhead_meter.cpp pacer.cpp step_counter.cpp)
target_sources(whyidle_recorder PRIVATE fleet_file.cpp)
target_link_libraries(whyidle_recorder PUBLIC
  whyidle_run_folder whyidle_capture_file Threads::Threads)
