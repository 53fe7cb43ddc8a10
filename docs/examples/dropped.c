/*
 * Deferred work that is destroyed without ever having run. Nothing crashes, and whoever waits for
 * it waits for ever, so its destructor prints everyone who had it.
 */
#include <inquest.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct deferred {
    bool has_run;
    inquest_journal *journal;
};

static struct deferred *retry_later;

static struct deferred *defer(const char *name)
{
    struct deferred *work = malloc(sizeof *work);
    if (!work)
        abort();
    *work = (struct deferred){.journal = inquest_journal_open(name)};
    return work;
}

static void destroy(struct deferred *work)
{
    if (!work->has_run) {
        inquest_journal_mark(work->journal, "destroyed without having run");
        if (inquest_journal_print(work->journal, STDERR_FILENO) < 0)
            perror("inquest_journal_print");
    }
    inquest_journal_close(work->journal);
    free(work);
}

static void *try_to_send(void *argument)
{
    retry_later = argument;
    inquest_journal_mark(retry_later->journal, "peer is busy, parked for a retry");
    return NULL;
}

static void close_connection(void)
{
    destroy(retry_later); /* the bug: it should have been run, with an error */
    retry_later = NULL;
}

int main(void)
{
    pthread_t sender;
    if (pthread_create(&sender, NULL, try_to_send, defer("send reply")) != 0)
        abort();
    pthread_join(sender, NULL);
    close_connection();
    return 0;
}
