#include "backtracer/cli/doctor/findings.h"

#include <stdio.h>

#include "backtracer/base/arena.h"
#include "backtracer/base/text/escape.h"

void findings_add(struct findings *findings, enum finding_level level, const char *fix,
                  const char *format, ...)
{
    static const char *const labels[] = {"ok", "advice", "warning", "FAILED"};
    CLEANUP(arena_deinit) struct arena arena = {0};
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    escape_for_terminal(&text, arena_vformat(&arena, format, arguments));
    va_end(arguments);

    findings->counts[level]++;
    printf("%-8s %s\n", labels[level], buffer_text(&text));
    if (fix)
        printf("%-8s fix: %s\n", "", fix);
    fflush(stdout);
}

int findings_conclude(const struct findings *findings)
{
    if (findings->counts[FINDING_FAILURE]) {
        puts("\nA crash here would not get its report.");
        return EXIT_FAILURE;
    }
    printf("\nA crash here gets a report%s.\n",
           findings->counts[FINDING_WARNING] ? ", but see the warnings" : "");
    return fflush(stdout) != 0;
}
