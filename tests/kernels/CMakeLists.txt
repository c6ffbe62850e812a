weft_test(kernels SOURCES fold_test.cc reference.cc USES weft_kernels)
