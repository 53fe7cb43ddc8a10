#include "backtracer/cli/doctor/setup_checks.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/buffer.h"
#include "backtracer/base/options/option_paths.h"
#include "backtracer/base/text/sanitize.h"
#include "backtracer/cli/command.h"
#include "backtracer/cli/loader.h"
#include "protocol/option_parser.h"
#include "protocol/signal_names.h"

/* The file, or the directory above it, that shuts other users out. NULL if none. To be freed. */
static char *closed_to_others(const char *file, mode_t needed)
{
    char *path = realpath(file, NULL);
    for (struct stat status; path && *path; needed = S_IXOTH) {
        if (stat(path, &status) == 0 && !(status.st_mode & needed))
            return path;
        *strrchr(path, '/') = '\0';
    }
    free(path);
    return NULL;
}

/* `use` is R_OK or X_OK. */
static bool check_file(struct findings *findings, const char *role, const char *path, int use)
{
    const char *verb = use == X_OK ? "execute" : "read";
    struct stat status = {0};
    int error = eaccess(path, use) != 0 || stat(path, &status) != 0 ? errno : 0;
    if (!error && S_ISDIR(status.st_mode))
        error = EISDIR;
    if (error) {
        findings_add(findings, FINDING_FAILURE,
                     error == EACCES
                         ? "chmod a+rx it and its directories, on a mount that is not noexec"
                         : "install bin/, lib/ and libexec/ together, and check any backtracer=",
                     "cannot %s the %s, %s: %s", verb, role, path, strerror(error));
        return false;
    }
    AUTO_FREE char *closed = closed_to_others(path, use == X_OK ? S_IXOTH : S_IROTH);
    if (closed)
        findings_add(findings, FINDING_WARNING,
                     "chmod o+rx that, or a service that drops root will get no backtrace",
                     "other users cannot %s the %s, because of the mode of %s", verb, role, closed);
    else
        findings_add(findings, FINDING_OK, NULL, "any user can %s the %s, %s", verb, role, path);
    return true;
}

bool setup_check_files(struct findings *findings, const struct options *options)
{
    AUTO_FREE char *hook = installed_path("lib/libinquest.so");
    AUTO_FREE char *installed = installed_path("libexec/inquest/inquest-backtracer");
    const char *backtracer = *options->backtracer ? options->backtracer : installed;
    bool has_hook = check_file(findings, "hook", hook, R_OK);
    if (options->track_allocations) {
        AUTO_FREE char *recorder = installed_path("lib/libinquest-allocations.so");
        check_file(findings, "allocation recorder", recorder, R_OK);
    }
    return check_file(findings, "backtracer", backtracer, X_OK) && has_hook;
}

/* The trial preloads our own hook, but a program started from here gets the inherited one. */
void setup_check_preload(struct findings *findings)
{
    const char *inherited = getenv("LD_PRELOAD");
    AUTO_FREE char *copy = alloc_string(inherited ? inherited : "");
    char *rest = copy;
    for (const char *entry; (entry = strsep(&rest, ": "));) {
        const char *slash = strrchr(entry, '/');
        if (strstr(slash ? slash : entry, "libinquest") && !loader_accepts(entry))
            findings_add(findings, FINDING_FAILURE, "put the hook's full path in LD_PRELOAD",
                         "LD_PRELOAD names %s, which is missing or cannot be loaded", entry);
    }
}

void setup_check_enable(struct findings *findings, const struct options *options)
{
    static const char fix[] = "take enable= out of INQUEST";
    if (options->enable == WHEN_NO)
        findings_add(findings, FINDING_FAILURE, fix, "enable=no turns the hook off");
    else if (options->enable == WHEN_TTY && !isatty(STDERR_FILENO))
        findings_add(findings, FINDING_FAILURE, fix,
                     "enable=tty turns the hook off, since stderr is not a terminal");
    else if (options->enable == WHEN_TTY)
        findings_add(findings, FINDING_WARNING, fix,
                     "enable=tty works here, but not for a service, which has no terminal");
}

/* An errno or 0, found without creating anything. */
static int why_unwritable(const char *destination)
{
    int stream = option_stream(destination);
    if (stream >= 0)
        return fcntl(stream, F_GETFD) < 0 ? errno : 0;
    struct stat status;
    if (stat(destination, &status) == 0)
        return eaccess(destination, S_ISDIR(status.st_mode) ? W_OK | X_OK : W_OK) ? errno : 0;
    if (errno != ENOENT || !*destination || destination[strlen(destination) - 1] == '/')
        return errno;
    AUTO_FREE char *copy = alloc_string(destination);
    return eaccess(dirname(copy), W_OK | X_OK) ? errno : 0;
}

static void check_destination(struct findings *findings, const char *what, const char *destination,
                              const char *fix)
{
    if (!*destination)
        return;
    int error = why_unwritable(destination);
    if (error)
        findings_add(findings, FINDING_FAILURE, fix, "cannot write %s to %s: %s", what, destination,
                     strerror(error));
    else
        findings_add(findings, FINDING_OK, NULL, "%s can go to %s", what, destination);
}

static bool is_directory(const char *path)
{
    struct stat status;
    return option_stream(path) < 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

void setup_check_debug_dirs(struct findings *findings, const struct options *options)
{
    AUTO_FREE char *copy = alloc_string(options->debug_dir);
    char *rest = copy;
    for (const char *directory; (directory = strsep(&rest, ":"));) {
        int error = option_debug_dir_error(directory);
        if (error)
            findings_add(findings, FINDING_WARNING, "correct debug-dir",
                         "cannot read debug-dir %s: %s", directory, strerror(error));
    }
}

static int why_no_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) != 0 ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
}

static void check_directory(struct findings *findings, const char *what, const char *path,
                            const char *fix)
{
    int error = *path ? why_no_directory(path) : 0;
    if (error)
        findings_add(findings, FINDING_FAILURE, fix, "cannot write %s to %s: %s", what, path,
                     strerror(error));
    else
        check_destination(findings, what, path, fix);
}

void setup_check_output(struct findings *findings, const struct options *options)
{
    check_destination(findings, "reports", options->output_to,
                      "point output-to at a place that this user can write; until then, "
                      "reports go to stderr if it is open");
    check_destination(findings, "JSON copies", options->json_to,
                      "point json-to at a place that this user can write");
    check_destination(findings, "summaries", options->summary_to,
                      "point summary-to at a file that this user can write");
    check_directory(findings, "cores", options->core_to,
                    "point core-to at a directory that this user can write");
    check_directory(findings, "minidumps", options->minidump_to,
                    "point minidump-to at a directory that this user can write");
    if (options->keep != OPTION_UNLIMITED && !*options->core_to && !*options->minidump_to &&
        !is_directory(options->output_to) && !is_directory(options->json_to))
        findings_add(findings, FINDING_WARNING, "point output-to or json-to at a directory",
                     "keep= has no directory to prune, so reports will pile up");
}

static void warn_of_path(const struct options *options, const char *problem, const char *path)
{
    AUTO_BUFFER struct buffer sanitized = {0};
    sanitize_paths(&sanitized, path);
    complain("warning: %s: %s", problem, options->sanitize ? buffer_text(&sanitized) : path);
}

/* Only absence: the program may change its user, or a mode, before it crashes. */
void setup_warn(const struct options *options)
{
    if (options->enable == WHEN_NO)
        return;
    AUTO_FREE char *installed = installed_path("libexec/inquest/inquest-backtracer");
    const char *backtracer = *options->backtracer ? options->backtracer : installed;
    if (access(backtracer, F_OK) != 0)
        warn_of_path(options, "cannot find the backtracer", backtracer);
    const char *destinations[] = {options->output_to, options->json_to, options->summary_to};
    for (size_t i = 0; i < COUNT_OF(destinations); i++) {
        int error = *destinations[i] ? why_unwritable(destinations[i]) : 0;
        if (error == ENOENT || error == ENOTDIR)
            warn_of_path(options, "a destination's directory does not exist", destinations[i]);
    }
    const char *directories[] = {options->core_to, options->minidump_to};
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        int error = *directories[i] ? why_no_directory(directories[i]) : 0;
        if (error == ENOENT || error == ENOTDIR)
            warn_of_path(options, "a destination's directory does not exist", directories[i]);
    }
}

static const char *name_signals(struct buffer *names, uint64_t set)
{
    buffer_truncate(names, 0);
    for (int number = 1; number <= SIGNAL_NAMED_MAX; number++) {
        if (set & SIGNAL_BIT(number))
            buffer_format(names, "%s%s", names->length ? ", " : "", signal_name(number));
    }
    return buffer_text(names);
}

static uint64_t ignored_signals(void)
{
    uint64_t set = 0;
    for (int number = 1; number <= SIGNAL_NAMED_MAX; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            set |= SIGNAL_BIT(number);
    }
    return set;
}

uint64_t setup_check_signals(struct findings *findings, const struct options *options)
{
    struct options defaults;
    options_init(&defaults);
    uint64_t chosen = (uint64_t)options->signals;
    uint64_t left_out = (uint64_t)defaults.signals & ~chosen;
    uint64_t ignored = chosen & ignored_signals();
    uint64_t reported = chosen & ~ignored;

    AUTO_BUFFER struct buffer names = {0};
    if (left_out)
        findings_add(findings, FINDING_WARNING, "add them to signals=, joined by +",
                     "left out of signals=, and so not reported: %s",
                     name_signals(&names, left_out));
    if (ignored)
        findings_add(findings, FINDING_WARNING,
                     "start the program through 'env --default-signal', or find the parent that "
                     "ignores them",
                     "inherited as ignored, and so not reported: %s",
                     name_signals(&names, ignored));
    if (reported)
        findings_add(findings, FINDING_OK, NULL, "reported: %s", name_signals(&names, reported));
    else
        findings_add(findings, FINDING_FAILURE, NULL, "no signal is left to report");
    return reported;
}
