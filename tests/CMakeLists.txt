add_subdirectory(unit)
if(WHYIDLE_HAS_CUDA)
  add_subdirectory(simgpu)
endif()
