# In /usr, Weft's nccl.h would take the place of NCCL's.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(CPACK_PACKAGING_INSTALL_PREFIX /opt/weft)
endif()
