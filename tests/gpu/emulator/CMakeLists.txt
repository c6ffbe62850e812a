find_package(Boost CONFIG REQUIRED COMPONENTS context)

# It has the name of the HIP module, in a folder that only tests search.
add_library(emulated_gpu MODULE address_space.cc block.cc grid.cc module.cc streams.cc tasks.cc)
target_include_directories(emulated_gpu PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(emulated_gpu PRIVATE weft_base Boost::context)
target_link_options(emulated_gpu PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/plugin.map)
set_target_properties(emulated_gpu PROPERTIES OUTPUT_NAME weft-gpu-hip
                                              LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
weft_compile_as_one(emulated_gpu)

# TSan takes it for a race when the C library frees an ended thread's dynamic storage.
target_compile_options(emulated_gpu PRIVATE -ftls-model=initial-exec)

# Only the kernel is worth optimizing. A file with options of its own stays out of the unity build.
target_compile_options(emulated_gpu PRIVATE -O0)
set_source_files_properties(grid.cc PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(block.cc PROPERTIES COMPILE_OPTIONS "-O1;-fno-sanitize=all")

# For tests that include gpu/emulator/emulator.h.
add_library(weft_emulator INTERFACE)
target_include_directories(weft_emulator INTERFACE ${PROJECT_SOURCE_DIR}/core ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_emulator INTERFACE weft_sdk ${CMAKE_DL_LIBS})
add_dependencies(weft_emulator emulated_gpu)

weft_test(emulator SOURCES emulator_test.cc USES weft_emulator)
