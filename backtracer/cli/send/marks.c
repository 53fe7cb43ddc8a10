#include "backtracer/cli/send/marks.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <zlib.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/deadline.h"
#include "backtracer/cli/send/reply.h"

/* Others may be able to write to the directory, and must not steer us by a link. */
enum {
    FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
    FILE_FLAGS = O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
    ID_LENGTH = sizeof(struct report_identity) - 1
};

struct mark_name {
    char text[64];
};

/* Not zlib's crc32: some archives of libelf define that name too, and then the link fails. */
static unsigned long checksum(unsigned long sum, const char *text)
{
    return crc32_z(sum, (const Bytef *)text, strlen(text));
}

void marks_init(struct marks *marks, const struct tracker *tracker, const char *reports,
                const char *state)
{
    *marks = (struct marks){
        .suffixes = {[MARK_SENT] = "sent", [MARK_DAMAGED] = "damaged", [MARK_SENDING] = "sending"},
        .folder = -1,
        .lock = -1,
    };
    /* Directories may share a place for their marks, and must not sweep each other's. */
    AUTO_FREE char *real = state ? realpath(reports, NULL) : NULL;
    marks->home = alloc_format("%s/.inquest-send", state ? state : reports);
    marks->name = alloc_format("%s-%08lx", tracker->format == FORMAT_SENTRY ? "sentry" : "otlp",
                               checksum(checksum(0, tracker->place), real ? real : ""));

    /* Too few bits to find a key by. */
    unsigned long settings = checksum(0, tracker->url);
    for (const struct curl_slist *header = tracker->headers; header; header = header->next)
        settings = checksum(settings, header->data);
    snprintf(marks->suffixes[MARK_REFUSED], sizeof *marks->suffixes, "refused-%04lx",
             settings & 0xffff);
}

void marks_deinit(struct marks *marks)
{
    marks_unlock(marks);
    free(marks->home);
    free(marks->name);
}

static int open_folder(int parent, const char *name)
{
    return mkdirat(parent, name, 0777) == 0 || errno == EEXIST ? openat(parent, name, FOLDER_FLAGS)
                                                               : -1;
}

/* Not flock(): a symbol worker would inherit that lock, and might outlive us. */
int marks_lock(struct marks *marks)
{
    AUTO_CLOSE int home = open_folder(AT_FDCWD, marks->home);
    if (home >= 0 && (marks->folder = open_folder(home, marks->name)) >= 0 &&
        (marks->lock = openat(marks->folder, "lock", FILE_FLAGS, 0666)) >= 0 &&
        fcntl(marks->lock, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return 0;
    int error = marks->lock >= 0 && errno == EACCES ? EAGAIN : errno;
    marks_unlock(marks);
    return error;
}

void marks_unlock(struct marks *marks)
{
    close_fd_at(&marks->lock);
    close_fd_at(&marks->folder);
    marks->lock = marks->folder = -1;
}

static struct mark_name name_of(const struct marks *marks, const struct report_identity *id,
                                enum mark mark)
{
    struct mark_name name;
    snprintf(name.text, sizeof name.text, "%.32s.%.12s", id->text, marks->suffixes[mark]);
    return name;
}

bool marks_are_final(const struct marks *marks, const struct report_identity *id)
{
    for (enum mark mark = 0; mark < MARK_SENDING; mark++) {
        struct mark_name name = name_of(marks, id, mark);
        if (faccessat(marks->folder, name.text, F_OK, 0) == 0)
            return true;
    }
    return false;
}

/* One that an earlier try left does not show that the folder can still be written. */
int marks_begin(const struct marks *marks, const struct report_identity *id)
{
    struct mark_name name = name_of(marks, id, MARK_SENDING);
    unlinkat(marks->folder, name.text, 0);
    AUTO_CLOSE int fd = openat(marks->folder, name.text, FILE_FLAGS | O_EXCL, 0666);
    return fd < 0 ? errno : 0;
}

int marks_finish(const struct marks *marks, const struct report_identity *id, enum mark mark)
{
    struct mark_name from = name_of(marks, id, MARK_SENDING), to = name_of(marks, id, mark);
    return renameat(marks->folder, from.text, marks->folder, to.text) == 0 ? 0 : errno;
}

/* An identity is its text, and a mark's name starts with that. */
static int by_identity(const void *a, const void *b)
{
    return strncmp(a, b, ID_LENGTH);
}

void marks_sweep(const struct marks *marks, struct report_identity *kept, size_t count)
{
    if (count)
        qsort(kept, count, sizeof *kept, by_identity);
    AUTO_FREE struct dirent **entries = NULL;
    int entry_count = scandirat(marks->folder, ".", &entries, NULL, NULL);
    for (int i = 0; i < entry_count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        const char *name = entry->d_name;
        if (strspn(name, "0123456789abcdef") == ID_LENGTH && name[ID_LENGTH] == '.' &&
            !(count && bsearch(name, kept, count, sizeof *kept, by_identity)))
            unlinkat(marks->folder, name, 0);
    }
}

static int64_t realtime_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS;
}

/* The lock file holds the pause's end. If that cannot be written, it binds this sender alone. */
void marks_save_pause(const struct marks *marks, int64_t duration_ms)
{
    lseek(marks->lock, 0, SEEK_SET);
    dprintf(marks->lock, "%019" PRId64 "\n", realtime_ms() + duration_ms + 1);
}

int64_t marks_pause_left_ms(const struct marks *marks)
{
    char text[20] = "";
    if (pread(marks->lock, text, sizeof text - 1, 0) <= 0)
        return 0;
    uint64_t left = less_or_zero(strtoull(text, NULL, 10), (uint64_t)realtime_ms());
    /* No pause is longer, so the clock has been set back. */
    return left > PAUSE_MAX_MS + 1 ? 0 : (int64_t)left;
}
