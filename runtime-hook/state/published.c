#include "runtime-hook/state/published.h"

#include "runtime-hook/state/next.h"

struct wire_published published;

/* The hook itself goes by the other name, which no second copy of it can take over. */
EXPORT extern struct wire_published __inquest_published __attribute__((alias("published")));
