/* Fields of the target's /proc status file, read afresh each time. */
#pragma once

#include "backtracer/target/target.h"

/* 0 if the file or the field is missing. */
uint64_t status_number(struct target *target, const char *field, int base);
