set(reference ${PROJECT_SOURCE_DIR}/tests/kernels/reference.cc)
weft_test(gpu_kernel SOURCES rig.cc numerics_test.cc protocol_test.cc schedules_test.cc ${reference}
          USES weft_emulator weft_schedule)
set_source_files_properties(${reference} PROPERTIES COMPILE_OPTIONS -O1)

if(NOT TARGET weft-gpu-hip AND NOT TARGET weft-gpu-cuda)
  return()
endif()
weft_test(gpu_module SOURCES module_test.cc USES ${CMAKE_DL_LIBS})
target_include_directories(gpu_module_test PRIVATE ${PROJECT_SOURCE_DIR}/core)

# test_module(NAME FAKE): FAKE is the file that stands in for the module's runtime.
function(test_module name fake)
  set(module weft-gpu-${name})
  get_target_property(directory ${module} KERNEL_DIRECTORY)
  get_target_property(architectures ${module} ARCHITECTURES)
  add_test(NAME gpu_module.Assembly.HasNoSpillsAndWideBulkLoops/${name}
           COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/check_assembly.py ${directory} ${architectures})

  add_library(fake_${name} MODULE fake_runtime.c)
  set_target_properties(fake_${name} PROPERTIES OUTPUT_NAME ${fake} PREFIX "" SUFFIX ""
                                                LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(gpu_module_test ${module} fake_${name})
  string(TOUPPER ${name} prefix)
  list(GET architectures 0 first)
  target_compile_definitions(gpu_module_test PRIVATE ${prefix}_MODULE="$<TARGET_FILE:${module}>"
                             ${prefix}_FAKE="$<TARGET_FILE:fake_${name}>" ${prefix}_ARCHITECTURE="${first}")
endfunction()

if(TARGET weft-gpu-hip)
  test_module(hip libamdhip64-bundled.so)
  weft_use_headers_beside(${WEFT_HIPCC} gpu_module_test hip/hip_runtime_api.h)
  target_compile_definitions(gpu_module_test PRIVATE __HIP_PLATFORM_AMD__)
endif()
if(TARGET weft-gpu-cuda)
  test_module(cuda libcuda.so.fake)
  cmake_path(SET stub NORMALIZE ${WEFT_NVCC}/../../lib64/stubs/libcuda.so)
  if(EXISTS ${stub})
    target_compile_definitions(gpu_module_test PRIVATE CUDA_STUB="${stub}")
  endif()
endif()
