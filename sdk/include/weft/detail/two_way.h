/* Not a stable interface: Weft and its bundled net plugins share this, and any release may change it. */
#pragma once

#include <weft/abi/net_common.h>

/* A plugin may export this as weftNetTurnAround. Given a send comm, it makes a receive comm on the same
   connection, and the other way round; the peer must do so too. Closing both while bytes are unread may lose
   what was sent. */
using weftNetTurnAround_t = ncclResult_t(void* comm, void** opposite);
