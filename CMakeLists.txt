cmake_minimum_required(VERSION 3.22)
project(Weft VERSION 0.1.0 LANGUAGES C CXX)

option(WEFT_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_WERROR "Treat compiler warnings as errors" OFF)
option(WEFT_GPU_MODULES "Build each GPU module whose compiler is found" ON)
set(WEFT_SANITIZERS "" CACHE STRING "Value for -fsanitize=")

include(cmake/Conventions.cmake)
include(cmake/IgnoreConda.cmake)

find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(spdlog REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)

add_subdirectory(sdk)
add_subdirectory(core)
add_subdirectory(net-plugins/socket)
# ThreadSanitizer cannot see into the libraries below these.
if(NOT WEFT_SANITIZERS STREQUAL "thread")
  add_subdirectory(net-plugins/verbs)
  add_subdirectory(net-plugins/ucx)
endif()
add_subdirectory(tuner-plugins/table)
add_subdirectory(env-plugins)
add_subdirectory(profiler-plugins)
add_subdirectory(sdk/drop-in)
add_subdirectory(sdk/cli)
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)  # pip is building.
  add_subdirectory(sdk/pytorch)
endif()

if(WEFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Packages.cmake)
endif()
