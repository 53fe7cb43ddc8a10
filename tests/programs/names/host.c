/*
 * Usage: host WAY LIBRARY crash|wait [OTHER]
 * Brings guest.c's code into the process in an unusual way, and calls it.
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

struct errand {
    int *target;
    void (*wait)(void);
};

typedef int guest(const struct errand *errand);

static void wait_for_input(void)
{
    char byte;
    if (write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &byte, 1) < 0)
        err(2, "waiting");
}

static int copy_to_memfd(const char *path)
{
    int fd = memfd_create("guest", MFD_CLOEXEC);
    if (sendfile(fd, open(path, O_RDONLY), NULL, 1 << 30) <= 0)
        err(2, "%s", path);
    return fd;
}

static char *entry_of(void *library)
{
    if (!library)
        errx(2, "%s", dlerror());
    return dlsym(library, "guest_entry");
}

static char *load_descriptor(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return entry_of(dlopen(path, RTLD_NOW));
}

/* The pages of the segment around `address`. */
struct code {
    char *address;
    char *start;
    size_t size;
    off_t offset;
};

static int find_code(struct dl_phdr_info *image, size_t size, void *argument)
{
    (void)size;
    struct code *code = argument;
    for (const Elf64_Phdr *at = image->dlpi_phdr; at < image->dlpi_phdr + image->dlpi_phnum; at++) {
        size_t into = (size_t)code->address - image->dlpi_addr - at->p_vaddr;
        size_t slack = at->p_vaddr % (size_t)getpagesize();
        if (at->p_type == PT_LOAD && into < at->p_memsz)
            *code = (struct code){code->address, code->address - into - slack, at->p_memsz + slack,
                                  (off_t)(at->p_offset - slack)};
    }
    return 0;
}

static struct code code_of(void *library)
{
    struct code code = {entry_of(library)};
    dl_iterate_phdr(find_code, &code);
    return code;
}

/* As V8 does. */
static char *map_again(struct code code, const char *path)
{
    int fd = open(path, O_RDONLY);
    char *room = mmap(NULL, 1 << 24, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *again = mmap(room + (1 << 23), code.size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
                       fd, code.offset);
    close(fd);
    return again + (code.address - code.start);
}

/* As those do who put code on huge pages, which are anonymous or a file of their own. */
static char *move(struct code code, int fd)
{
    if (fd >= 0 && ftruncate(fd, (off_t)code.size) != 0)
        err(2, "ftruncate");
    char *copy = mmap(NULL, code.size, PROT_READ | PROT_WRITE,
                      fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_PRIVATE, fd, 0);
    memcpy(copy, code.start, code.size);
    mprotect(copy, code.size, PROT_READ | PROT_EXEC);
    if (mremap(copy, code.size, code.size, MREMAP_MAYMOVE | MREMAP_FIXED, code.start) == MAP_FAILED)
        err(2, "mremap");
    return code.address;
}

static char *load(const char *way, const char *path, const char *other)
{
    if (strcmp(way, "undumpable") == 0)
        prctl(PR_SET_DUMPABLE, 0);
    if (strcmp(way, "memfd") == 0 || strcmp(way, "undumpable") == 0) {
        if (other)
            copy_to_memfd(other);
        return load_descriptor(copy_to_memfd(path));
    }
    if (strcmp(way, "swapped") == 0) {
        int fd = copy_to_memfd(path);
        char *entry = load_descriptor(fd);
        dup2(copy_to_memfd(other), fd);
        return entry;
    }
    void *library = dlopen(path, RTLD_NOW);
    if (strcmp(way, "deleted") == 0 && open(path, O_RDONLY) >= 0 && unlink(path) == 0)
        return entry_of(library);
    if (strcmp(way, "dlmopen") == 0)
        return entry_of(dlmopen(LM_ID_NEWLM, path, RTLD_NOW));
    if (strcmp(way, "remapped") == 0)
        return map_again(code_of(library), path);
    if (strcmp(way, "moved") == 0)
        return move(code_of(library), -1);
    if (strcmp(way, "moved_to_file") == 0)
        return move(code_of(library), memfd_create("pages", 0));
    errx(2, "cannot load by %s", way);
}

int main(int count, char **arguments)
{
    if (count < 4)
        return 2;
    if (strcmp(arguments[1], "fexecve") == 0) {
        arguments[1] = strdup("memfd");
        fexecve(copy_to_memfd("/proc/self/exe"), arguments, environ);
        err(2, "fexecve");
    }
    guest *entry = (guest *)load(arguments[1], arguments[2], arguments[4]);
    struct errand errand = {NULL, strcmp(arguments[3], "wait") == 0 ? wait_for_input : NULL};
    return entry(&errand) == 0; /* @host_call */
}
