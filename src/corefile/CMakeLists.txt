find_library(ZSTD_LIBRARY zstd REQUIRED)
pystack_layer(corefile USES pystack_image ZLIB::ZLIB ${ZSTD_LIBRARY})
