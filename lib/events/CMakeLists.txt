whyidle_library(events classify.cpp name_table.cpp recording.cpp text.cpp units.cpp)
