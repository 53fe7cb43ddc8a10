/* Modifiers that put the program under seccomp. A file holds a filter as classic BPF. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

static bool install_from(const char *path)
{
    struct sock_filter rules[64];
    FILE *file = fopen(path, "re");
    REQUIRE(file);
    struct sock_fprog program = {fread(rules, sizeof *rules, sizeof rules / sizeof *rules, file),
                                 rules};
    fclose(file);
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                   &program) >= 0;
}

/* Nobody reads its listener, so a call that the filter passes to a supervisor never returns. */
STEP(with_filter_from)
{
    REQUIRE(install_from(argument));
    proceed(rest);
}

STEP(after_failing_to_filter)
{
    REQUIRE(!install_from(argument));
    proceed(rest);
}

STEP(in_strict_mode)
{
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    proceed(rest);
}

STEP(call_uname)
{
    struct utsname names;
    REQUIRE(uname(&names) == 0);
}
