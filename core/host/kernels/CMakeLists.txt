weft_layer(kernels SOURCES fold.cc USES weft_base hwy::hwy)
set_source_files_properties(fold.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # It includes itself.

# Highway's portable vectors take Clang minutes to instrument, and its scalar target stands in for them.
if(WEFT_SANITIZERS)
  target_compile_definitions(weft_kernels PUBLIC HWY_BROKEN_EMU128=1)
endif()

# Checking every inlined vector temporary makes this file four times slower to compile. The kernels touch
# their buffers only as bytes, and ASan still checks each such access.
if(WEFT_SANITIZERS MATCHES "address")
  target_compile_options(weft_kernels PRIVATE -fno-sanitize-address-use-after-scope
                                              -fno-sanitize=null,alignment,object-size,pointer-overflow)
elseif(WEFT_SANITIZERS STREQUAL "thread")
  target_compile_definitions(weft_kernels PRIVATE HWY_COMPILE_ONLY_STATIC)  # All targets touch the same bytes.
endif()
