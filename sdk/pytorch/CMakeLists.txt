# The PyTorch backend. It is part of the build that pip makes, or else a project of its own on a built Weft.
cmake_minimum_required(VERSION 3.22)
project(WeftPyTorch LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(Weft CONFIG REQUIRED)
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
  add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${WEFT_WERROR}>:-Werror>)
endif()

# PyTorch's own CMake package would ask for the GPU toolkit that it was built with.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
set(stamp ${CMAKE_CURRENT_BINARY_DIR}/built_for.txt)
execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/find_torch.py
                OUTPUT_VARIABLE found COMMAND_ERROR_IS_FATAL ANY)
foreach(fact version folder include gpu abi)
  string(JSON torch_${fact} GET "${found}" ${fact})
endforeach()
message(STATUS "Building Weft's backend for PyTorch ${torch_version} in ${torch_folder}")
file(CONFIGURE OUTPUT ${stamp} CONTENT "${torch_version}\n")

Python_add_library(_backend MODULE WITH_SOABI
  backend/arguments.cc backend/communicator.cc backend/flat.cc backend/gpu_queue.cc backend/group.cc
  backend/host_work.cc backend/lanes.cc backend/mail.cc backend/module.cc backend/monitored_barrier.cc
  backend/movement.cc backend/patience.cc backend/profiling.cc backend/reducer.cc backend/reductions.cc)
target_compile_features(_backend PRIVATE cxx_std_20)
# Its time goes to Weft and to Python, and PyTorch's headers take long to optimize.
target_compile_options(_backend PRIVATE -O1)
# The version makes another PyTorch in the same place a reason to compile again.
target_compile_definitions(_backend PRIVATE WEFT_TORCH_GPU="${torch_gpu}" WEFT_TORCH_VERSION="${torch_version}"
                                            _GLIBCXX_USE_CXX11_ABI=${torch_abi})
target_include_directories(_backend SYSTEM PRIVATE ${torch_include})
# `import torch` loads these, so the module needs no path to them.
target_link_libraries(_backend PRIVATE Weft::weft -L${torch_folder}/lib -lc10 -ltorch_cpu -ltorch_python)
set_target_properties(_backend PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 CXX_VISIBILITY_PRESET hidden
                                          VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH $ORIGIN/lib)
install(TARGETS _backend LIBRARY DESTINATION .)
install(FILES ${stamp} DESTINATION .)
