/* Crashes with a local of each kind of C type. tests/symbols/test_values.py has their texts. */
#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <wchar.h>

#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wvla"

enum colour {
    RED,
    GREEN,
    BLUE
};
enum access {
    MAY_READ = 1,
    MAY_WRITE = 2,
    MAY_RUN = 8
};
enum slope {
    DOWN = -1,
    UP = 1
};

struct point {
    int x, y;
};

struct packet {
    unsigned version : 3;
    int delta : 7;
    bool urgent : 1;
    enum colour colour : 2;
    uint64_t stamp : 50;
};

struct node {
    struct node *next;
    const char *label;
    struct point where;
    union {
        int whole;
        unsigned char bytes[4];
    };
    int (*compare)(const void *, const void *);
};

struct hidden;
struct twin;
struct hidden *make_hidden(void);
struct twin *make_twin(void);

static int by_size(const void *a, const void *b)
{
    return a != b;
}

static const char *at_the_edge(void)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + page, page);
    return memset(pages + page - 3, 'z', 3);
}

static char long_text[5000];

/* NOLINTBEGIN: the locals are there for the report alone, and some are hostile on purpose */
static void show(int count)
{
    int8_t tiny = -128;
    unsigned short port = 65535;
    long least = INT64_MIN;
    unsigned long long most = UINT64_MAX;
    __int128 vast = -((__int128)1 << 100);
    unsigned __int128 vaster = ~(unsigned __int128)0;
    bool yes = true;
    char letter = 'a', bell = '\a';
    wchar_t wide_letter = L'é';
    float third = 1.0F / 3;
    double tenth = 0.1, sum = 0.1 + 0.2, endless = -INFINITY, no_number = NAN, zero = -0.0;
    long double precise = 1 + 0x1p-60L;
    double complex turn = 1.5 - 2.0 * I;
    enum colour colour = BLUE, no_colour = 3;
    enum access access = MAY_READ | MAY_RUN, no_access = 5;
    enum slope slope = DOWN;
    struct packet packet = {5, -3, true, GREEN, (UINT64_C(1) << 49) + 1};
    struct point point = {1, -2}, points[2] = {{1, 2}, {3, 4}};
    struct node node = {&node, "loop", {1, 2}, {0x04030201}, by_size};
    const struct point *const to_point = &point;
    struct point *null = NULL, *wild = (struct point *)16;
    void *cycle = &cycle, ***to_cycle = (void ***)&cycle;
    int (*compare)(const void *, const void *) = by_size;
    int grid[2][3] = {{1, 2, 3}, {4, 5, 6}}, (*row)[3] = &grid[1], many[1000] = {1, 2};
    int sized[count];
    const char *text = "say \"é\"\n", *hostile = "\x1b[2J\xff\xe2\x80\xae\xc2\x9b";
    const char *endless_text = memset(long_text, 'x', sizeof long_text - 1);
    const char *cut_text = at_the_edge(), *wild_text = (char *)16, *no_text = NULL;
    const char *const words[2] = {"one", "two"};
    char name[16] = "bob", full[3] = {'a', 'b', 'c'};
    uint8_t octets[3] = {0, 127, 255};
    const wchar_t *wide_text = L"π\x202e";
    struct hidden *hidden = make_hidden();
    struct twin *twin = make_twin();
    for (int i = 0; i < count; i++)
        sized[i] = 7 + i;
    *(volatile int *)null = 0;
}
/* NOLINTEND */

int main(void)
{
    show(3);
}
