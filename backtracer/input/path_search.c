#include "backtracer/input/path_search.h"

#include <errno.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/input/log_search.h"

static void search_file(const char *path, const struct report_listener *listener)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    FILE *input = is_stdin ? stdin : fopen(path, "re");
    struct log_search result = {.error = errno};
    if (input)
        result = log_search(input, name, listener);
    AUTO_FREE char *problem = NULL;
    if (result.error)
        problem =
            alloc_format("cannot %s %s: %s", input ? "read" : "open", name, strerror(result.error));
    else if (!result.reports)
        problem = alloc_format("no JSON report in %s: %s", name,
                               result.hint ? result.hint : "one starts with {\"inquest\":");
    if (input && !is_stdin)
        fclose(input);
    if (listener->searched)
        listener->searched(listener->argument,
                           &(struct search_outcome){name, result.reports, problem, result.error});
}

void path_search(char *const *paths, const struct report_listener *listener)
{
    if (!*paths)
        search_file("-", listener);
    for (; *paths; paths++)
        search_file(*paths, listener);
}
