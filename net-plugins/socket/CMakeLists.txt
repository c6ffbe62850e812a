weft_plugin(nccl-net-socket connection.cc devices.cc plugin.cc)
