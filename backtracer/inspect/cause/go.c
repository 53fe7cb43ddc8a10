/* Go's panics and fatal errors. */
#include "backtracer/inspect/cause/evidence.h"

bool diagnose_go(const struct evidence *evidence)
{
    (void)evidence;
    return false;
}
