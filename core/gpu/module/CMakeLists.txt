# libweft-gpu-hip.so and libweft-gpu-cuda.so. A GPU's compiler makes only the kernel's image, which needs
# neither CMake's HIP language (it fails on Debian's layout) nor a link to the runtime.
set(WEFT_HIP_ARCHITECTURES "" CACHE STRING
    "AMD GPUs to build for. By default gfx90a and gfx1030, and gfx942 and gfx950 if hipcc knows them")
set(WEFT_CUDA_ARCHITECTURES "80;90" CACHE STRING "NVIDIA GPUs to build for. Later ones run the oldest one's PTX")

set(core ${PROJECT_SOURCE_DIR}/core)
set(entry ${CMAKE_CURRENT_SOURCE_DIR}/entry.hip)
file(GLOB kernel_headers CONFIGURE_DEPENDS ${core}/gpu/wire.h ${core}/gpu/kernel/*.h ${core}/schedule/*.h)

# weft_gpu_module(NAME COMMAND...): the target weft-gpu-NAME. The command writes `image` in the target's
# KERNEL_DIRECTORY, and leaves there the assembly that a test reads.
function(weft_gpu_module name)
  set(target weft-gpu-${name})
  set(directory ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(OUTPUT ${directory}/image
    COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${directory} -P ${CMAKE_CURRENT_SOURCE_DIR}/compile.cmake --
            ${ARGN} -std=c++20 -O3 -I${core} ${entry} -o image
    DEPENDS ${entry} ${kernel_headers} compile.cmake COMMENT "Building the kernel for ${name}" VERBATIM)
  # A source of the target's own, so that it is compiled again when this image changes.
  file(CONFIGURE OUTPUT ${name}_image.c CONTENT [[
__asm__(".section .rodata\n.balign 4096\n.globl weft_kernel_image\n.hidden weft_kernel_image\n"
        "weft_kernel_image:\n.incbin \"@directory@/image\"\n.previous");
]] @ONLY)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${name}_image.c PROPERTIES OBJECT_DEPENDS ${directory}/image)
  weft_plugin(${target} module.cc ${CMAKE_CURRENT_BINARY_DIR}/${name}_image.c)
  target_include_directories(${target} PRIVATE ${core})
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF KERNEL_DIRECTORY ${directory})
endfunction()

# The headers in a compiler's own installation, unless they are the system's.
function(weft_use_headers_beside compiler target header)
  file(REAL_PATH ${compiler} real)
  cmake_path(GET real PARENT_PATH bin)
  find_path(headers ${header} HINTS ${bin}/.. ${bin}/../targets/${CMAKE_SYSTEM_PROCESSOR}-linux
            PATH_SUFFIXES include NO_CACHE)
  if(headers)
    target_include_directories(${target} SYSTEM PRIVATE ${headers})
  endif()
endfunction()

function(weft_hip_module)
  set(hipcc ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd ${WEFT_HIPCC})
  set(architectures ${WEFT_HIP_ARCHITECTURES})
  if(NOT architectures)
    set(architectures gfx90a gfx1030)
    foreach(architecture gfx942 gfx950)
      execute_process(COMMAND ${hipcc} --offload-arch=${architecture} --cuda-device-only -E -x hip /dev/null
                      RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
      if(status EQUAL 0)
        list(APPEND architectures ${architecture})
      else()
        message(NOTICE "Weft: the HIP module leaves out ${architecture}, which ${WEFT_HIPCC} does not know")
      endif()
    endforeach()
  endif()
  list(TRANSFORM architectures PREPEND --offload-arch= OUTPUT_VARIABLE targets)
  weft_gpu_module(hip ${hipcc} --genco ${targets} -save-temps -ffp-contract=off -fno-gpu-flush-denormals-to-zero)
  weft_use_headers_beside(${WEFT_HIPCC} weft-gpu-hip hip/hip_runtime_api.h)
  cmake_path(SET libraries NORMALIZE ${WEFT_HIPCC}/../../lib)
  list(JOIN architectures " " names)
  target_compile_definitions(weft-gpu-hip PRIVATE __HIP_PLATFORM_AMD__ __HIP_DISABLE_CPP_FUNCTIONS__
                             WEFT_ARCHITECTURES="${names}" WEFT_HIP_LIBRARIES="${libraries}")
  set_target_properties(weft-gpu-hip PROPERTIES ARCHITECTURES "${architectures}")
endfunction()

# The source is compiled once, to the oldest architecture's PTX, and that is assembled for each.
function(weft_cuda_module)
  set(architectures ${WEFT_CUDA_ARCHITECTURES})
  list(SORT architectures COMPARE NATURAL)
  list(GET architectures 0 oldest)
  list(TRANSFORM architectures PREPEND sm_)
  list(JOIN architectures , codes)
  weft_gpu_module(cuda ${WEFT_NVCC} -x cu --fatbin -arch=compute_${oldest} -code=${codes},compute_${oldest}
                  --keep --resource-usage --expt-relaxed-constexpr --fmad=false)
  weft_use_headers_beside(${WEFT_NVCC} weft-gpu-cuda cuda.h)
  target_compile_definitions(weft-gpu-cuda PRIVATE WEFT_OLDEST_ARCHITECTURE=${oldest})
  set_target_properties(weft-gpu-cuda PROPERTIES ARCHITECTURES "${architectures}")
endfunction()

find_program(WEFT_HIPCC hipcc HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES bin)
if(WEFT_HIPCC)
  weft_hip_module()
else()
  message(NOTICE "Weft: the HIP module is left out, as there is no hipcc (set ROCM_PATH or WEFT_HIPCC)")
endif()

find_program(WEFT_NVCC nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(WEFT_NVCC)
  execute_process(COMMAND ${WEFT_NVCC} --version OUTPUT_VARIABLE nvcc_version ERROR_QUIET)
endif()
if(NOT WEFT_NVCC)
  message(NOTICE "Weft: the CUDA module is left out, as there is no nvcc (set CUDA_PATH or WEFT_NVCC)")
elseif(nvcc_version MATCHES "release ([0-9]+)" AND CMAKE_MATCH_1 LESS 12)
  message(NOTICE "Weft: the CUDA module is left out, as ${WEFT_NVCC} is older than CUDA 12 and has no C++20")
else()
  weft_cuda_module()
endif()
