# A project of its own, built against an installed whyidle:
#   cmake -S examples/cuda -B build/example -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/example
cmake_minimum_required(VERSION 3.25)
project(whyidle_cuda_example LANGUAGES CXX CUDA)

find_package(whyidle 0.1 REQUIRED)

add_executable(train train.cu)
target_compile_options(train PRIVATE -std=c++20)  # From CMake 3.25.2 on, cuda_std_20 does this.
target_link_libraries(train PRIVATE whyidle::whyidle)
