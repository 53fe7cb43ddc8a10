/*
 * A small order service with a bug, for `make demo`. Workers take orders from a queue and price
 * them. One order has a coupon that has expired, and the pricing code does not expect that.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    WORKER_COUNT = 2
};

struct coupon {
    const char *code;
    int percent_off;
};

struct order {
    int id;
    int cents;
    const char *coupon_code;
};

static const struct coupon coupons[] = {{"WELCOME", 10}, {"AUTUMN", 25}, {0}};

/* A pipe of order pointers. */
static int queue[2];

const struct coupon *find_coupon(const char *code);
void checkout(const struct order *order);

__attribute__((noinline)) const struct coupon *find_coupon(const char *code)
{
    for (const struct coupon *coupon = coupons; coupon->code; coupon++) {
        if (strcmp(coupon->code, code) == 0)
            return coupon;
    }
    return NULL;
}

static int discounted(int cents, const struct coupon *coupon)
{
    return cents - cents * coupon->percent_off / 100;
}

__attribute__((noinline)) void checkout(const struct order *order)
{
    int total = order->cents;
    if (order->coupon_code)
        total = discounted(total, find_coupon(order->coupon_code));
    dprintf(STDOUT_FILENO, "order %d: charged %d.%02d\n", order->id, total / 100, total % 100);
}

static void *worker_main(void *name)
{
    pthread_setname_np(pthread_self(), name);
    const struct order *order;
    while (read(queue[0], &order, sizeof order) == sizeof order)
        checkout(order);
    return NULL;
}

int main(void)
{
    static const struct order orders[] = {
        {1041, 2500, NULL},
        {1042, 8000, "WELCOME"},
        {1043, 1999, "SUMMER"},
    };
    static char names[WORKER_COUNT][16] = {"worker-1", "worker-2"};

    if (pipe(queue) != 0)
        return 1;
    pthread_t workers[WORKER_COUNT];
    for (int i = 0; i < WORKER_COUNT; i++) {
        if (pthread_create(&workers[i], NULL, worker_main, names[i]) != 0)
            return 1;
    }
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
        const struct order *order = &orders[i];
        usleep(20 * 1000);
        if (write(queue[1], &order, sizeof order) != sizeof order)
            return 1;
    }
    for (int i = 0; i < WORKER_COUNT; i++)
        pthread_join(workers[i], NULL);
    return 0;
}
