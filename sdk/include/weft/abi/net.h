/* Every version of the net plugin ABI. A plugin exports an ncclNet_vN_t under the name ncclNetPlugin_vN. */
#ifndef WEFT_ABI_NET_H_
#define WEFT_ABI_NET_H_

#include "net_v10.h"
#include "net_v11.h"
#include "net_v12.h"
#include "net_v6.h"
#include "net_v7.h"
#include "net_v8.h"
#include "net_v9.h"

#endif
