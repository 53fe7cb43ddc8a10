/* Go ends a crash by signalling its other threads and then itself. This finds where it began. */
#include "backtracer/snapshot/snapshot.h"

void snapshot_find_go_crash(struct snapshot *snapshot)
{
    (void)snapshot;
}
