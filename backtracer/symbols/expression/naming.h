/*
 * Names a sum by the variables of one scope. A variable that holds the value is preferred to the
 * way in which the value was computed. Where different names fit equally well, there is none.
 *
 * A result is final only if it leaves nothing pending (see dwarf_file.h).
 */
#pragma once

#include "backtracer/symbols/expression/globals.h"
#include "backtracer/symbols/expression/path.h"

struct naming {
    struct path_finder finder;
    struct trace *trace;
    struct globals *globals;
    struct binding *bindings;
    int step, depth;
    size_t callee_count;
    int use;               /* the step that has used what is being named */
    bool allows_constants; /* a variable may be known by nothing but its being null */

    bool is_ambiguous; /* why the latest result was none */
    struct sum named;  /* what that was a result for, with some atoms looked through */
};

void naming_init(struct naming *naming, const struct binding_site *site, struct globals *globals);

/* What is at the address. */
struct path naming_place(struct naming *naming, struct sum address, struct goal goal);

/* What has the value: a pointer or an integer. */
struct path naming_value(struct naming *naming, struct sum value, struct goal goal);
