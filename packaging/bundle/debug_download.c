/* libdebuginfod is loaded with dlopen(), which a static program cannot do safely. */
#include "backtracer/symbols/find/debug_download.h"

char *debug_download(const char *build_id, struct deadline deadline, struct results *results)
{
    (void)build_id;
    (void)deadline;
    results_note(results, NOTE_DEBUGINFOD,
                 "debuginfod could not be used: the bundle cannot load libdebuginfod");
    return NULL;
}
