/* Whose output a log holds: the container, or else the pod or the unit. */
#pragma once

#include "backtracer/base/json/tree.h"

/* By the fields that shippers and clouds give a record. NULL if it has none of them. */
const char *record_service_in(struct json *record);

/* How well a field of this name, such as "kubernetes.pod_name", serves: 0 is best, SIZE_MAX not at
 * all. */
size_t record_service_rank(const char *name);

/* By such fields of logfmt, as in pod=web-7d4b. To be freed, or NULL. */
char *record_service_in_logfmt(const char *line);

/* The length of a name without a unit's ".service". */
size_t record_service_stem(const char *name);

/* By the names that the kubelet gives its log files. To be freed, or NULL. */
char *record_service_of_file(const char *path);
