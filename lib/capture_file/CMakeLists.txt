whyidle_library(capture_file
  bounded_writer.cpp chunk_store.cpp chunk_stream.cpp event_codec.cpp format.cpp part_keeper.cpp
  plausible.cpp reader.cpp records.cpp summarize.cpp summary_codec.cpp summary_reader.cpp
  writer.cpp)
target_link_libraries(whyidle_capture_file PUBLIC whyidle_analysis)
