/*
 * What has become of each report at one tracker: an empty file that is named for the report's
 * identity, in a folder for that tracker. Reports themselves are never touched, and a mark has no
 * contents that could be cut short, fill a disk or be taken for a report.
 *
 * A mark is made before its report goes out, and renamed afterwards. So nothing is sent that could
 * not be marked, and a kill in between leaves the report to be sent again. Only the holder of the
 * folder's lock reads or changes marks.
 *
 * Functions that return an int give 0 or an errno.
 */
#pragma once

#include "backtracer/cli/send/tracker.h"
#include "backtracer/report/identity/identity.h"

enum mark {
    MARK_SENT,
    MARK_REFUSED, /* holds only for the same key and headers, which may have been at fault */
    MARK_DAMAGED,
    MARK_SENDING,
    MARK_COUNT
};

struct marks {
    char *home; /* the path of the folder of all trackers' folders */
    char *name; /* of this one's */
    char suffixes[MARK_COUNT][sizeof "refused-0000"];
    int folder, lock; /* -1 unless it is locked */
};

/* `state` is a directory to keep them in, or NULL for that of the reports. */
void marks_init(struct marks *marks, const struct tracker *tracker, const char *reports,
                const char *state);
void marks_deinit(struct marks *marks);

/* EAGAIN if another sender has the lock. */
int marks_lock(struct marks *marks);
void marks_unlock(struct marks *marks);

/* Whether it has any mark but MARK_SENDING. */
bool marks_are_final(const struct marks *marks, const struct report_identity *id);

int marks_begin(const struct marks *marks, const struct report_identity *id);
int marks_finish(const struct marks *marks, const struct report_identity *id, enum mark mark);

/* Removes the marks of all reports but these, which it sorts. */
void marks_sweep(const struct marks *marks, struct report_identity *kept, size_t count);

/* A pause that the tracker asked for binds every sender, and the next start too. */
void marks_save_pause(const struct marks *marks, int64_t duration_ms);
int64_t marks_pause_left_ms(const struct marks *marks);
