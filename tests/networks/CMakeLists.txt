# The verbs and UCX plugins, as far as they are built. tests/guest runs the tests that need an RDMA device.
weft_test(networks SOURCES jobs.cc rig.cc USES weft_test_support ${CMAKE_DL_LIBS})
add_dependencies(networks_test nccl-net-socket)

if(TARGET nccl-net-verbs)
  set(verbs ${PROJECT_SOURCE_DIR}/net-plugins/verbs)
  target_sources(networks_test PRIVATE verbs_choices_test.cc verbs_jobs_test.cc verbs_transfers_test.cc
                                       ${verbs}/address.cc ${verbs}/settings.cc)
  target_include_directories(networks_test PRIVATE ${verbs})
  target_include_directories(networks_test SYSTEM PRIVATE ${ibverbs_INCLUDE_DIRS})
  target_compile_definitions(networks_test PRIVATE VERBS_PLUGIN="$<TARGET_FILE:nccl-net-verbs>")
  add_dependencies(networks_test nccl-net-verbs)
endif()

if(TARGET nccl-net-ucx)
  target_sources(networks_test PRIVATE ucx_test.cc)
  target_compile_definitions(networks_test PRIVATE UCX_PLUGIN="$<TARGET_FILE:nccl-net-ucx>")
  add_dependencies(networks_test nccl-net-ucx)
  add_test(NAME networks.Ucx.PassesTheCheckAndCarriesCollectives
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/suite.sh ${PROJECT_BINARY_DIR} quick ucx)
  set_tests_properties(networks.Ucx.PassesTheCheckAndCarriesCollectives
                       PROPERTIES TIMEOUT 300 ENVIRONMENT_MODIFICATION TEST_RDMA_DEVICE=unset:)
endif()
