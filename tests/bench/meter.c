/*
 * meter time|memory|own-memory COMMAND...: runs the command, and prints what it measured as "@NAME
 * NUMBER".
 *
 * time: the monotonic clock at its start and at its exit, in ns, and its wait status.
 *
 * memory: the same, and the most KiB that its processes held together. Each process counts with
 * its own peak resident size for the whole of its life, so this is an upper bound. Pages that two
 * share count twice, except the written ones that a fork still shares with its parent at its end.
 * The peak is read under ptrace as the process exits, so no sampling misses it.
 *
 * own-memory: the same without its children, for a debugger, which must be free to trace them.
 */
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    PROCESSES_MAX = 256
};

/* One for each process, in the order of birth. */
static struct life {
    pid_t pid;
    bool is_over;
    size_t births_before_end;
    long peak_kib;
    bool has_run_exec;
} lives[PROCESSES_MAX];
static size_t births;

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long kib_of(pid_t pid, const char *file, const char *label)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/%s", pid, file);
    FILE *figures = fopen(text, "r");
    if (!figures && errno == EACCES)
        return 0; /* the smaps of a process that may not be dumped */
    if (!figures)
        err(EXIT_FAILURE, "%s", text);
    long kib = 0;
    while (fgets(text, sizeof text, figures)) {
        if (strncmp(text, label, strlen(label)) == 0)
            kib = strtol(text + strlen(label), NULL, 10);
    }
    fclose(figures);
    return kib;
}

static long peak_kib_of(const struct life *life)
{
    return kib_of(life->pid, "status", "VmHWM:") -
           (life->has_run_exec ? 0 : kib_of(life->pid, "smaps_rollup", "Shared_Dirty:"));
}

static struct life *life_of(pid_t pid)
{
    for (size_t i = 0; i < births; i++) {
        if (lives[i].pid == pid)
            return &lives[i];
    }
    if (births == PROCESSES_MAX)
        errx(EXIT_FAILURE, "more than %d processes", PROCESSES_MAX);
    lives[births].pid = pid;
    return &lives[births++];
}

/* Returns the wait status of `root`, once its descendants have ended too. */
static int follow(pid_t root, bool with_children)
{
    long options = PTRACE_O_TRACEEXIT | PTRACE_O_TRACEEXEC |
                   (with_children ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0);
    if (waitpid(root, NULL, WUNTRACED) < 0 || ptrace(PTRACE_SEIZE, root, 0L, options) != 0)
        err(EXIT_FAILURE, "ptrace");
    kill(root, SIGCONT);
    int root_status = -1, status;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        struct life *life = life_of(pid);
        int event = status >> 16;
        life->has_run_exec |= event == PTRACE_EVENT_EXEC;
        if (event == PTRACE_EVENT_EXIT)
            *life = (struct life){pid, true, births, peak_kib_of(life)};
        if (WIFSTOPPED(status))
            ptrace(PTRACE_CONT, pid, 0L, event ? 0L : WSTOPSIG(status));
        else if (!life->is_over)
            errx(EXIT_FAILURE, "process %d ended unmeasured", pid);
        else if (pid == root)
            root_status = status;
    }
    return root_status;
}

/* The sum can only rise at a birth. */
static long joint_peak_kib(void)
{
    long most = 0;
    for (size_t birth = 0; birth < births; birth++) {
        long sum = 0;
        for (size_t i = 0; i <= birth; i++)
            sum += lives[i].births_before_end > birth ? lives[i].peak_kib : 0;
        most = sum > most ? sum : most;
    }
    return most;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: meter time|memory|own-memory COMMAND...");
    bool wants_memory = strcmp(argv[1], "time") != 0;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    long long start = now_ns();
    pid_t child = fork();
    if (child < 0)
        err(EXIT_FAILURE, "fork");
    if (child == 0) {
        if (wants_memory)
            raise(SIGSTOP);
        execvp(argv[2], argv + 2);
        err(EXIT_FAILURE, "%s", argv[2]);
    }
    int status = -1;
    if (wants_memory)
        status = follow(child, strcmp(argv[1], "memory") == 0);
    else
        waitpid(child, &status, 0);
    printf("\n@start %lld\n@exit %lld\n@status %d\n", start, now_ns(), status);
    if (wants_memory)
        printf("@peak %ld\n", joint_peak_kib());
    return EXIT_SUCCESS;
}
