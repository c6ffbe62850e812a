weft_layer(bootstrap COLD
  SOURCES channel.cc dialer.cc family.cc job_id.cc loop.cc mesh.cc rendezvous.cc root.cc roster.cc secret.cc
          socket.cc sponsor.cc tree.cc usher.cc
  USES weft_base PkgConfig::sodium)
