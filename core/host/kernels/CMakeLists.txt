weft_layer(kernels SOURCES fold.cc USES weft_base hwy::hwy)
