set(reference ${PROJECT_SOURCE_DIR}/tests/kernels/reference.cc)
weft_test(gpu_kernel SOURCES rig.cc numerics_test.cc protocol_test.cc schedules_test.cc ${reference}
          USES weft_emulator)
set_source_files_properties(${reference} PROPERTIES COMPILE_OPTIONS -O1)

# The real modules that this build has.
foreach(name hip cuda)
  set(module weft-gpu-${name})
  if(NOT TARGET ${module})
    continue()
  endif()
  get_target_property(directory ${module} KERNEL_DIRECTORY)
  get_target_property(architectures ${module} ARCHITECTURES)
  add_test(NAME gpu_${name}.Assembly.HasNoSpillsAndWideBulkLoops
           COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/check_assembly.py ${directory} ${architectures})

  add_library(fake_${name} MODULE fake_runtime.c)
  set_target_properties(fake_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  list(GET architectures 0 first)
  weft_test(gpu_${name} SOURCES module_test.cc USES ${CMAKE_DL_LIBS})
  target_include_directories(gpu_${name}_test PRIVATE $<TARGET_PROPERTY:${module},INCLUDE_DIRECTORIES>)
  target_compile_definitions(gpu_${name}_test PRIVATE $<TARGET_PROPERTY:${module},COMPILE_DEFINITIONS>
    MODULE_FILE="$<TARGET_FILE:${module}>" FAKE_RUNTIME="$<TARGET_FILE:fake_${name}>" FIRST_ARCHITECTURE="${first}")
  add_dependencies(gpu_${name}_test ${module} fake_${name})
endforeach()

if(TARGET weft-gpu-hip)
  set_target_properties(fake_hip PROPERTIES OUTPUT_NAME amdhip64-bundled)
endif()
if(TARGET weft-gpu-cuda)
  set_target_properties(fake_cuda PROPERTIES PREFIX "" OUTPUT_NAME libcuda SUFFIX .so.fake)
  cmake_path(SET stub NORMALIZE ${WEFT_NVCC}/../../lib64/stubs/libcuda.so)
  if(EXISTS ${stub})
    target_compile_definitions(gpu_cuda_test PRIVATE STUB_DRIVER="${stub}")
  endif()
endif()
