# How every target is compiled and where it lands. The build tree has the shape of an install.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(WEFT_PLUGIN_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)

# Contraction into FMA would make results depend on the processor.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-mprfchw)  # Older processors ignore the instruction.
endif()
if(WEFT_WERROR)
  add_compile_options(-Werror)
endif()
if(WEFT_SANITIZERS)
  add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fsanitize=${WEFT_SANITIZERS} -fno-sanitize-recover=all)
  # GCC warns that TSan ignores fences. The one here orders reads of another process's memory, which it cannot see.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=${WEFT_SANITIZERS})
  if(WEFT_SANITIZERS MATCHES "fuzzer")  # Its runtime is linked into programs only.
    link_libraries($<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>:-Wl,-z,undefs>)
  elseif(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")  # Shared, as GCC's is, so that a test can stand in front of it.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtimes
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    add_link_options(-shared-libsan LINKER:-rpath,${runtimes})
    add_compile_options(-Wno-deprecated-declarations)  # It finds some within libstdc++ 12's stable_sort.
  endif()
endif()

# For a target that moves no data itself. Under a sanitizer, optimizing it takes longer than it saves.
function(weft_cold target)
  if(WEFT_SANITIZERS)
    target_compile_options(${target} PRIVATE -O0)
  endif()
endfunction()

# weft_layer(NAME [COLD] SOURCES ... USES ...): one folder of the core, as the static library weft_NAME.
function(weft_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "COLD" "" "SOURCES;USES")
  add_library(weft_${name} STATIC ${arg_SOURCES})
  target_include_directories(weft_${name} PUBLIC ${PROJECT_SOURCE_DIR}/core)
  target_link_libraries(weft_${name} PUBLIC ${arg_USES})
  weft_compile_as_one(weft_${name})
  if(arg_COLD)
    weft_cold(weft_${name})
  endif()
endfunction()

# A small file spends most of its compile time in headers, and the data path gains from inlining across files.
function(weft_compile_as_one target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# weft_plugin(NAME SOURCE...): libNAME.so in the plugin folder. It sees the SDK and nothing of the core.
function(weft_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE weft_sdk)
  weft_compile_as_one(${name})
  weft_cold(${name})
  target_link_options(${name} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/plugin.map
                                      LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${WEFT_PLUGIN_DIRECTORY})
  install(TARGETS ${name} LIBRARY DESTINATION lib/weft)
endfunction()
