/* Every version of the tuner plugin ABI that Weft loads. */
#ifndef WEFT_ABI_TUNER_H_
#define WEFT_ABI_TUNER_H_

#include "tuner_v2.h"
#include "tuner_v3.h"
#include "tuner_v4.h"
#include "tuner_v5.h"
#include "tuner_v6.h"
#include "tuner_v7.h"

#endif
