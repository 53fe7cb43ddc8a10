/* inquest index: fills the cache, so that a crash inflates only what it reads. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/text/escape.h"
#include "backtracer/cli/flags.h"
#include "backtracer/symbols/cache/cache_format.h"
#include "backtracer/symbols/index/cache_writer.h"
#include "backtracer/symbols/pool/symbolizer.h"

#define TEMPORARY_PATH_FORMAT "%s/.unfinished-XXXXXX"

/* The work on one file. */
struct indexing {
    const char *name; /* as it was typed */
    const struct symbol_settings *settings;
    int output;            /* a temporary file in the cache */
    const char *temporary; /* its path */
};

/* Like mkdir -p. Whatever the umask, the user who crashes must be able to get in. */
static bool make_directory(const char *path)
{
    AUTO_FREE char *prefix = alloc_string(path);
    mode_t mask = umask(0);
    int error = 0;
    for (size_t length = 0; !error && path[length];) {
        length += 1 + strcspn(path + length + 1, "/");
        prefix[length] = '\0';
        error = mkdir(prefix, 0755) == 0 || errno == EEXIST ? 0 : errno;
        prefix[length] = path[length];
    }
    umask(mask);
    errno = error;
    return !error;
}

/* Returns NULL, or why the file cannot be indexed. */
static const char *open_image(const char *name, struct elf_file *file)
{
    /* The real path is the one that a crash will have, and debug files are sought beside it. */
    AUTO_FREE char *path = realpath(name, NULL);
    struct stat status;
    if (!path || stat(path, &status) != 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *problem = fd < 0 ? strerror(errno) : elf_file_open(file, fd, path);
    if (!problem && !*file->build_id)
        return "it has no build ID; link it with -Wl,--build-id";
    return problem;
}

/* Returns NULL, or why not. */
static const char *publish(const struct indexing *indexing, const char *build_id)
{
    AUTO_FREE char *path = alloc_format(CACHE_PATH_FORMAT, indexing->settings->cache, build_id);
    if (fchmod(indexing->output, 0644) != 0 || fsync(indexing->output) != 0 ||
        rename(indexing->temporary, path) != 0)
        return alloc_format("cannot write %s: %s", path, strerror(errno));

    AUTO_FREE char *line = alloc_format("%s -> %s", indexing->name, path);
    AUTO_BUFFER struct buffer escaped = {0};
    escape_for_terminal(&escaped, line);
    dprintf(STDOUT_FILENO, "%s\n", escaped.bytes);
    return NULL;
}

/* A file without a name. It lies in the cache, since /tmp may be memory. */
static FILE *open_scratch(const char *cache)
{
    AUTO_FREE char *path = alloc_format(TEMPORARY_PATH_FORMAT, cache);
    int fd = mkostemp(path, O_CLOEXEC);
    return fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w+") : NULL;
}

static const char *write_entry(const struct indexing *indexing, struct results *notes)
{
    CLEANUP(elf_file_close) struct elf_file file = {0};
    CLEANUP(elf_file_close) struct elf_file separate = {0};
    const char *problem = open_image(indexing->name, &file);
    if (problem)
        return problem;

    const char *directories = indexing->settings->debug_directories;
    struct report_image image = {.path = file.path, .build_id = file.build_id, .fd = -1};
    struct debug_search search = {&image, directories, notes, .cached = &(struct cache_entry){0}};
    if (!elf_file_has_dwarf(&file))
        debug_search_separate(&search, &file, &separate);
    const struct elf_file *debug_file = separate.elf ? &separate : &file;
    if (!elf_file_has_dwarf(debug_file))
        return alloc_format("it has no debug info, and --debug-dir (now %s) has none for "
                            "build ID %s",
                            directories, file.build_id);

    FILE *scratch = open_scratch(indexing->settings->cache);
    if (!scratch)
        return alloc_format("cannot write its entry: %s", strerror(errno));
    problem = cache_writer_run(indexing->output, scratch, &search, debug_file);
    return problem ? problem : publish(indexing, file.build_id);
}

static _Noreturn void run_child(const struct indexing *indexing)
{
    struct results notes = {.fd = -1};
    const char *problem = write_entry(indexing, &notes);
    struct report report = {0};
    results_apply(&notes, &(struct results_recipient){.report = &report});
    for (size_t i = 0; i < report.notes.count; i++)
        complain("%s: %s", indexing->name, report.notes.all[i].text);
    if (problem)
        complain("cannot index %s: %s", indexing->name, problem);
    _exit(problem ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* In a process of its own: DWARF can crash its parser, and what it takes is released by exiting. */
static bool index_in_child(const struct indexing *indexing)
{
    pid_t child = fork();
    if (child == 0)
        run_child(indexing);
    int status = -1;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        complain("cannot index %s: cannot start a process: %s", indexing->name, strerror(errno));
    else if (WIFSIGNALED(status))
        complain("cannot index %s: %s", indexing->name, strsignal(WTERMSIG(status)));
    return status == 0;
}

static bool index_file(const char *name, const struct symbol_settings *settings)
{
    AUTO_FREE char *temporary = alloc_format(TEMPORARY_PATH_FORMAT, settings->cache);
    AUTO_CLOSE int output = make_directory(settings->cache) ? mkostemp(temporary, O_CLOEXEC) : -1;
    if (output < 0) {
        complain("cannot index %s: cannot write to the cache %s: %s", name, settings->cache,
                 strerror(errno));
        return false;
    }
    bool is_done = index_in_child(&(struct indexing){name, settings, output, temporary});
    if (!is_done)
        unlink(temporary);
    return is_done;
}

static int run(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &index_command);
    flags_inherit(&flags);
    char **files = flags_take_all(&flags, arguments);
    flags_add_default_debug_dir(&flags);
    struct symbol_settings settings = symbol_settings_for(&flags.options, (struct deadline){0});
    if (!settings.cache)
        flags_refuse(&flags, "no cache to fill: give --cache=DIR, or set cache=DIR in INQUEST");
    if (!*files)
        flags_refuse(&flags, "no file to index");

    /* Were it inherited ignored, the kernel would discard a child's status. */
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails, and says why */
    bool failed = false;
    for (; *files; files++)
        failed |= !index_file(*files, &settings);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command index_command = {
    .name = "index",
    .arguments = "[--cache=DIR] [--debug-dir=DIRS] FILE...",
    .summary = "prepare symbols ahead of time, in an image build for instance",
    .description =
        "Stores the debug info of each executable or library in the cache, ready for use. With\n"
        "cache=DIR, a crash then gets its lines sooner, and needs no debug files.\n"
        "An option that is not given comes from INQUEST. The status is 1 if any FILE failed.\n",
    .options = (const char *const[]){"cache", "debug-dir", NULL},
    .run = run,
};
