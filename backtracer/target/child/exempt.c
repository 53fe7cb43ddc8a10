#include "backtracer/target/child/exempt.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/proc/tasks.h"

enum {
    SECTIONS_MAX = 64, /* the dynamic linker's come first */
    NAMES_MAX = 1 << 20
};

static bool is_backtracer(const struct task *task)
{
    AUTO_BUFFER struct buffer name = {0};
    task_read_file(task, "comm", &name);
    return strcmp(buffer_text(&name), "inquest-backtra\n") == 0;
}

/* gcc links the runtime as a library. clang links it in, and exports its interface. */
static bool names_leak_sanitizer(int fd, const Elf64_Shdr *names)
{
    static const char *const signs[] = {"libasan.so", "liblsan.so", "__asan_init", "__lsan_init"};
    size_t size = MIN(names->sh_size, NAMES_MAX);
    AUTO_FREE char *text = alloc_zeroed(size + 1, 1);
    if (pread(fd, text, size, (off_t)names->sh_offset) != (ssize_t)size)
        return false;
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (memmem(text, size, signs[i], strlen(signs[i])))
            return true;
    }
    return false;
}

bool exempt_from_tracing(pid_t pid)
{
    const struct task task = {pid, pid};
    if (is_backtracer(&task))
        return true;
    AUTO_CLOSE int fd = task_open(&task, "exe", O_RDONLY);
    Elf64_Ehdr header;
    if (fd < 0 || read(fd, &header, sizeof header) != sizeof header)
        return false;
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return true;
    Elf64_Shdr sections[SECTIONS_MAX];
    size_t count = MIN(header.e_shnum, SECTIONS_MAX);
    if (pread(fd, sections, count * sizeof *sections, (off_t)header.e_shoff) !=
        (ssize_t)(count * sizeof *sections))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (sections[i].sh_type == SHT_STRTAB && (sections[i].sh_flags & SHF_ALLOC))
            return names_leak_sanitizer(fd, &sections[i]);
    }
    return false;
}
