cmake_minimum_required(VERSION 3.25)
project(whyidle VERSION 0.1.0 LANGUAGES CXX)

option(WHYIDLE_TESTS "Build the tests, the examples and the simulated device" ${PROJECT_IS_TOP_LEVEL})
option(WHYIDLE_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(BuildSettings)
include(Dependencies)
include(CudaHeaders)

add_subdirectory(lib/events)
add_subdirectory(lib/analysis)
add_subdirectory(lib/report)
add_subdirectory(lib/import)
add_subdirectory(lib/cli)

if(WHYIDLE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
