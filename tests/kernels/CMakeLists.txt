add_library(kernel_reference STATIC reference.cc)
target_include_directories(kernel_reference PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(kernel_reference PUBLIC weft_kernels)

weft_test(kernels OPTIMIZED SOURCES fold_test.cc USES kernel_reference)

add_executable(fold_bench fold_bench.cc)
target_link_libraries(fold_bench PRIVATE kernel_reference)
