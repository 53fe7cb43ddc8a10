/*
 * The order of each service's releases, and so which bugs came with its latest.
 *
 * Where all of a service's releases read as versions, their numbers decide. Otherwise, as with
 * commit hashes, and between equal numbers, the later is the one whose first report is later.
 */
#pragma once

#include "backtracer/cli/triage/census.h"

struct releases {
    struct byte_table services, by_name;
};

void releases_init(struct releases *releases, const struct census *census);
void releases_deinit(struct releases *releases);

/* Whether the sighting is in its service's latest release, and something earlier is known. */
bool releases_is_in_latest(const struct releases *releases, const struct sighting *sighting);

/* Its release's place among those of its service, from 0 for the latest. It must have one. */
size_t releases_age(const struct releases *releases, const struct sighting *sighting);
