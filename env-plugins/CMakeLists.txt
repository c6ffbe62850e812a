weft_plugin(nccl-env-file file/plugin.cc)
weft_plugin(nccl-env-directory directory/plugin.cc)
