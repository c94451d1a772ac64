# See run.py.
add_executable(planted_bugs planted_bugs.cpp)
target_link_libraries(planted_bugs PRIVATE whyidle::whyidle Threads::Threads)
add_library(python_main OBJECT python.cpp)  # In every build, so that clang-tidy knows its flags.
if(NOT WHYIDLE_SANITIZE)
  return()
endif()

add_executable(sanitized_python $<TARGET_OBJECTS:python_main>)
set_target_properties(sanitized_python PROPERTIES OUTPUT_NAME python)
find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Embed)
target_link_libraries(sanitized_python PRIVATE Python::Python)
# The sanitizer looks for the functions that it wraps as the process starts, C++'s among them.
target_link_options(sanitized_python PRIVATE "LINKER:--no-as-needed")

foreach(target whyidle whyidle_python_hooks)
  target_precompile_headers(${target} REUSE_FROM whyidle_precompiled)
endforeach()
add_custom_target(sanitized DEPENDS
  api_cases demo_training guest_cases long_job planted_bugs planted_job sanitized_python)
