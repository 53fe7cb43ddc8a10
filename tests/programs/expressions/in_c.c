#include <pthread.h>
#include <stdio.h>

#include "tests/programs/expressions/faults.h"

struct bank {
    long id;
    int rate, fee;
    char code[16];
    struct {
        short x, y;
    } place;
    union {
        int whole;
        char letter;
    };
    pthread_mutex_t lock;
};

struct account {
    long id;
    struct bank *bank;
    struct account *next, *self;
    int *scores, count;
    const char *name;
    long (*notify)(long);
    struct bank *branches[4];
    union {
        void *anything;
        struct bank *bank;
    } either;
    struct bank *wild, *unmapped;
    char *constant;
    unsigned long is_open : 1, : 0;
    unsigned is_new : 1, is_frozen : 1;
    long grid[3][5];
    long (*handle)(struct account *);
    unsigned kind : 2, mode : 11, level : 3;
    union {
        int amount;
        float share;
    };
    void *opaque;
    struct account *lost;
};

struct bank *central;
static struct bank *regions[8];
static long (*volatile tail)(struct account *);
char buffer[64];

/* clang-format off */
/* NOLINTBEGIN: they are bugs */
FAULT(member, void *sound, struct bank *bank, long one) { return bank->rate; }
FAULT(write_member, void *sound, struct bank *bank, long one) { return bank->fee = (int)one; }
FAULT(chain, struct account *account) { return account->bank->rate; }
FAULT(long_chain, struct account *account) { return account->self->next->bank->rate; }
FAULT(nested, struct account *account) { return account->bank->place.y; }
FAULT(anonymous, struct account *account) { return account->bank->whole; }
FAULT(through_union, struct account *account) { return account->either.bank->fee; }
FAULT(bit_field, struct account *account) { return account->next->is_open; }
FAULT(flag, struct account *account) { return account->next->is_frozen = 1; }
FAULT(read_field, struct account *account) { return account->next->mode; }
FAULT(write_field, struct account *account, void *null, long one) { account->next->mode = one; return 1; }
FAULT(signed_member, struct account *account) { return account->next->amount; }
FAULT(cast_bytes, struct account *account) { return ((struct bank *)account->opaque)->fee; }
FAULT(header, struct account *account) { return ((long *)account->unmapped)[-2]; }
FAULT(several_fields, struct account *account) { return account->lost->kind == 1 && account->lost->mode == 2; }
FAULT(star, void *sound, const int *number) { return *number; }
FAULT(element, struct account *account, void *null, long i) { return account->scores[i]; }
FAULT(record_element, void *sound, struct bank *banks, long i) { return banks[i].fee; }
FAULT(array_member, struct account *account, void *null, long i) { return account->branches[i]->id; }
FAULT(grid, void *sound, struct account *account, long i) { return account->grid[i][2]; }
FAULT(global, void *sound) { return central->rate; }
FAULT(global_element, void *sound, void *null, long i) { return regions[i]->fee; }
FAULT(cast, void *sound, void *context) { return ((struct bank *)context)->fee; }
FAULT(wild, struct account *account) { return account->wild->fee; }
FAULT(unmapped, struct account *account) { return account->unmapped->fee; }
FAULT(read_only, struct account *account) { return *account->constant = 1; }
FAULT(call, struct account *account) { return account->notify(1) + account->id; }
FAULT(divide, struct account *account, void *null, long one) { return one * 99 / account->count; }
FAULT(divide_widened, struct account *account, void *null, long one) { long wide = account->count; return one * 99 / wide; }
FAULT(divide_long, struct account *account, long none, long one) { return one * 99 / none; }
__attribute__((noinline)) int share(int sum, long parts) { return sum / (int)parts; }
FAULT(divide_cut, void *sound, void *null, long one) { one <<= 32; OPAQUE(one); return share(9, one) + 1; }
FAULT(length, struct account *account) { return (long)strlen(account->name) + 1; }
FAULT(compare, struct account *account) { return strcmp(buffer, account->name) + 1; }
FAULT(array_argument, struct account *account) { return (long)strlen(account->bank->code) + 1; }
FAULT(lock, struct account *account) { return pthread_mutex_lock(&account->bank->lock) + 1; }
FAULT(duplicate, struct account *account) { return (long)strdup(account->name) + 1; }
FAULT(copy_from, void *sound, char *from, long one) { return !memcpy(buffer, from, one * 8); }
FAULT(copy_to, void *sound, char *to, long one) { return !memcpy(to, buffer, one * 8); }

FAULT(static_local, void *sound)
{
    static struct bank *volatile cached;
    return cached->rate;
}

FAULT(advanced, struct account *account)
{
    for (struct account *node = account->self;; node = node->next)
        node->count++;
}

struct table {
    long *start, *end;
};

static inline long entry_of(const struct table *table, unsigned number)
{
    if (number >= (size_t)(table->end - table->start))
        abort();
    return table->start[number];
}

FAULT(late_argument, struct table *table, struct bank *bank)
{
    return entry_of(table, bank->rate);
}

static inline int rate_of(const struct bank *lender)
{
    return lender->rate;
}

FAULT(inlined, struct account *account) { return rate_of(account->bank); }

FAULT(either_way, struct account *account, void *null, long one)
{
    return (one > 0 ? account->bank : account->branches[2])->rate;
}

FAULT(replaced, struct account *account)
{
    struct bank *old = account->bank;
    account->bank = (struct bank *)buffer;
    OPAQUE(account);
    return old->rate;
}

FAULT(aliases, void *sound, struct bank *first)
{
    struct bank *second = first;
    return second->rate;
}

FAULT(in_switch, struct account *account, struct bank *bank, long one)
{
    switch (one) {
    case 0: account->id = 3; /* fall through */
    case 2: bank = account->wild; /* fall through */
    case 1: return ((struct account *)bank)->id;
    case 3: return account->count;
    case 4: return account->grid[1][1];
    case 5: return account->grid[2][1];
    case 6: return account->is_open;
    default: return 0;
    }
}

static long call_last(struct account *account) { return account->notify(1); }
__attribute__((noinline)) long notify_last(struct account *user) { return user->notify(1); }
__attribute__((noinline)) size_t length_last(struct account *user) { return strlen(user->name); }
FAULT(tail_call, struct account *account) { return notify_last(account) + 1; }
FAULT(tail_length, struct account *account) { return (long)length_last(account) + 1; }

/* The call here is sound. It is the callee that jumps to null. */
FAULT(sound_call, struct account *account) { return tail(account) + 1; }

/* So it is here, where the callee also leaves every register as the caller might have. */
static long forward(struct account *user) { return user->next->handle(user->next); }
__attribute__((noinline)) long handle(struct account *user) { return user->handle(user) + 1; }
FAULT(forwarded, struct account *account)
{
    static struct account last;
    account->next = &last;
    account->handle = forward;
    OPAQUE(account);
    return handle(account) + 1;
}

FAULT(print, void *sound, FILE *log, long one) { return fprintf(log, "%ld", one) + 1; }
char *__fgets_chk(char *into, size_t room, int size, FILE *input);
FAULT(fortified, void *sound, FILE *input) { return !__fgets_chk(buffer, 64, 8, input); }
FAULT(no_output, void *sound, FILE *null) { stdout = null; return puts(sound) + 1; }

FAULT(damaged_heap, struct account *account)
{
    long *first = malloc(1), *second = malloc(1), *freed = second;
    OPAQUE(first);
    OPAQUE(freed);
    free(first);
    free(second);
    *freed = ((long)freed >> 12) ^ 0x7000000;
    OPAQUE(freed);
    first = malloc(1);
    OPAQUE(first);
    return (long)strdup(account->constant) + 1;
}

__attribute__((noinline)) struct bank *bank_of(struct account *user) { OPAQUE(user); return user->bank; }
FAULT(result, struct account *account) { return bank_of(account)->rate; }
/* NOLINTEND */
/* clang-format on */

int main(int argc, char **argv)
{
    static struct account account = {.self = &account, .constant = (char *)"constant"};
    account.wild = (struct bank *)0xdeadbeefdeadbe00;
    account.unmapped = (struct bank *)0x7000000;
    account.opaque = account.lost = (struct account *)account.unmapped;
    tail = call_last;
    OPAQUE(central);
    OPAQUE(regions[argc]);
    return run_fault(argv[1], &account);
}
