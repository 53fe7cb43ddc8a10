#include "runtime-hook/recorder/base/published.h"

struct wire_allocations published = {WIRE_ALLOCATIONS_MAGIC, WIRE_ALLOCATIONS_VERSION};
