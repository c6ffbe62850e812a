/* Compiles the tuner ABI as C and holds it to the layout that existing 64-bit plugins were built with. */
#include <weft/abi/tuner.h>

#define FIELD(type, field, offset, size) \
  _Static_assert(offsetof(type, field) == (offset) && sizeof(((type*)0)->field) == (size), #field)
#define TOTAL(type, size) _Static_assert(sizeof(type) == (size), #type)

FIELD(ncclTuner_v2_t, name, 0, 8);
FIELD(ncclTuner_v2_t, init, 8, 8);
FIELD(ncclTuner_v2_t, getCollInfo, 16, 8);
FIELD(ncclTuner_v2_t, destroy, 24, 8);
TOTAL(ncclTuner_v2_t, 32);

FIELD(ncclTuner_v3_t, name, 0, 8);
FIELD(ncclTuner_v3_t, init, 8, 8);
FIELD(ncclTuner_v3_t, getCollInfo, 16, 8);
FIELD(ncclTuner_v3_t, destroy, 24, 8);
TOTAL(ncclTuner_v3_t, 32);

FIELD(ncclTuner_v4_t, name, 0, 8);
FIELD(ncclTuner_v4_t, init, 8, 8);
FIELD(ncclTuner_v4_t, getCollInfo, 16, 8);
FIELD(ncclTuner_v4_t, destroy, 24, 8);
TOTAL(ncclTuner_v4_t, 32);

FIELD(ncclNvlDomainInfo_v5_t, nNvlDomains, 0, 4);
FIELD(ncclNvlDomainInfo_v5_t, minRanksPerNvlDomain, 4, 4);
FIELD(ncclNvlDomainInfo_v5_t, maxRanksPerNvlDomain, 8, 4);
TOTAL(ncclNvlDomainInfo_v5_t, 12);

FIELD(ncclTunerConstants_v5_t, baseLatencies, 0, 168);
FIELD(ncclTunerConstants_v5_t, hwLatencies, 168, 504);
FIELD(ncclTunerConstants_v5_t, llMaxBws, 672, 96);
FIELD(ncclTunerConstants_v5_t, perChMaxRingLL128Bws, 768, 96);
FIELD(ncclTunerConstants_v5_t, perChMaxTreeLL128Bws, 864, 96);
FIELD(ncclTunerConstants_v5_t, perChMaxTreeBws, 960, 96);
FIELD(ncclTunerConstants_v5_t, perChMaxNVLSTreeBws, 1056, 96);
TOTAL(ncclTunerConstants_v5_t, 1152);

FIELD(ncclTuner_v5_t, name, 0, 8);
FIELD(ncclTuner_v5_t, init, 8, 8);
FIELD(ncclTuner_v5_t, getCollInfo, 16, 8);
FIELD(ncclTuner_v5_t, finalize, 24, 8);
TOTAL(ncclTuner_v5_t, 32);

FIELD(ncclTuner_v6_t, name, 0, 8);
FIELD(ncclTuner_v6_t, init, 8, 8);
FIELD(ncclTuner_v6_t, getCollInfo, 16, 8);
FIELD(ncclTuner_v6_t, finalize, 24, 8);
FIELD(ncclTuner_v6_t, getChunkSize, 32, 8);
TOTAL(ncclTuner_v6_t, 40);

FIELD(rcclTunerConstants_v5_t, nccl, 0, 1152);
FIELD(rcclTunerConstants_v5_t, bwRatio, 1152, 336);
TOTAL(rcclTunerConstants_v5_t, 1488);

FIELD(ncclTuner_v7_t, name, 0, 8);
FIELD(ncclTuner_v7_t, init, 8, 8);
FIELD(ncclTuner_v7_t, getCollInfo, 16, 8);
FIELD(ncclTuner_v7_t, finalize, 24, 8);
FIELD(ncclTuner_v7_t, getChunkSize, 32, 8);
TOTAL(ncclTuner_v7_t, 40);

FIELD(ncclTunerConstants_v7_t, baseLatencies, 0, 168);
FIELD(ncclTunerConstants_v7_t, hwLatencies, 168, 504);
FIELD(ncclTunerConstants_v7_t, llMaxBws, 672, 120);
FIELD(ncclTunerConstants_v7_t, perChMaxRingLL128Bws, 792, 120);
FIELD(ncclTunerConstants_v7_t, perChMaxTreeLL128Bws, 912, 120);
FIELD(ncclTunerConstants_v7_t, perChMaxTreeBws, 1032, 120);
FIELD(ncclTunerConstants_v7_t, perChMaxNVLSTreeBws, 1152, 120);
TOTAL(ncclTunerConstants_v7_t, 1272);
