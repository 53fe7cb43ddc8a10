/* Names for code that is in no image, from what its generator has published. */
#include "backtracer/inspect/inspection.h"

void inspect_generated_code(struct inspection *inspection)
{
    (void)inspection;
}
