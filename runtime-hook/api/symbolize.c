/* inquest_symbolize(): the backtracer writes to a memfd, which unlike a pipe never fills. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime-hook/api/inquest.h"
#include "runtime-hook/signals/live.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/sys.h"

static char *fail(long negative_errno)
{
    sys_fail((int)-negative_errno);
    return NULL;
}

static char *read_text(int file)
{
    long size = SYS(lseek, file, 0, SEEK_END);
    if (size < 0)
        return fail(size);
    char *text = malloc((size_t)size + 1);
    if (!text)
        return NULL;
    if (SYS(pread64, file, text, size, 0) != size) {
        free(text);
        return fail(-EIO);
    }
    text[size] = '\0';
    return text;
}

char *inquest_symbolize(void *const *frames, size_t count)
{
    if (count && !frames)
        return fail(-EINVAL);
    if (count > WIRE_SYMBOLS_MAX)
        return fail(-E2BIG);
    int file = (int)SYS(memfd_create, "inquest", MFD_CLOEXEC);
    if (file < 0)
        return fail(file);
    bool is_written =
        !count || live_report_to(file, WIRE_KIND_SYMBOLS, 0, frames, count * sizeof *frames) == 0;
    char *text = is_written ? read_text(file) : NULL;
    files_close(file);
    return text;
}
