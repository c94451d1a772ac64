whyidle_library(capture_file event_codec.cpp format.cpp reader.cpp summary_codec.cpp writer.cpp)
target_link_libraries(whyidle_capture_file PUBLIC whyidle_analysis)
