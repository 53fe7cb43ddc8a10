/*
 * A task is made on one thread and crashes another. The worker's stack cannot say who left out the
 * customer; the task's journal leads to import_guest_order().
 */
#include <inquest.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct customer {
    int discount;
};

struct task {
    const struct customer *customer;
    int price;
    inquest_journal *journal;
};

static int queue[2]; /* a pipe of tasks */

static void submit(const struct customer *customer, int price)
{
    struct task task = {customer, price, inquest_journal_open("invoice")};
    inquest_journal_mark(task.journal, "queued");
    if (write(queue[1], &task, sizeof task) != sizeof task)
        abort();
}

static void import_member_order(void)
{
    static const struct customer member = {.discount = 5};
    submit(&member, 40);
}

static void import_guest_order(void)
{
    submit(NULL, 25);
}

static void send_invoice(const struct task *task)
{
    printf("invoice for %d\n", task->price - task->customer->discount);
}

static void *work(void *unused)
{
    for (struct task task; read(queue[0], &task, sizeof task) == sizeof task;) {
        inquest_journal_mark(task.journal, "dequeued");
        send_invoice(&task);
        inquest_journal_close(task.journal);
    }
    return unused;
}

int main(void)
{
    inquest_annotate("release", "2.4.1");
    pthread_t worker;
    if (pipe(queue) != 0 || pthread_create(&worker, NULL, work, NULL) != 0)
        return 1;
    import_member_order();
    import_guest_order();
    close(queue[1]);
    return pthread_join(worker, NULL);
}
