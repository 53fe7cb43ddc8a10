/* Crashes under x86-64 code that it has generated, and has published in the ways that it is told.
 */
#include <elf.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#include "tests/programs/unwinding/opaque.h"

enum {
    FRAME_SIZE = 104,
    PIECE_SIZE = 32,
    PIECES = 200, /* enough for a tree of three levels */
    CHOSEN = 77,
    POOLED_THREADS = 200,
};

typedef void generated(void (*callback)(void));
void register_frame(void *records) __asm__("__register_frame");
void deregister_frame(void *records) __asm__("__deregister_frame");

/* sub $FRAME_SIZE, %rsp; call *%rdi; ud2. Without a return, its code does not give it away. */
static const uint8_t code[] = {0x48, 0x83, 0xec, FRAME_SIZE, 0xff, 0xd7, 0x0f, 0x0b};

struct records {
    uint32_t cie_length, cie_id;
    uint8_t cie[16];
    uint32_t fde_length, fde_cie;
    uint64_t start, size;
    uint8_t rules[8];
    uint64_t end;
};

static struct records records_for(const uint8_t *piece)
{
    /* The CFA is rsp+8 and then, after the first instruction, beyond the frame. */
    return (struct records){20,
                            0,
                            {1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1},
                            28,
                            28,
                            (uintptr_t)piece,
                            sizeof code,
                            {0x44, 0x0e, FRAME_SIZE + 8}};
}

static _Unwind_Reason_Code go_on(struct _Unwind_Context *context, void *unused)
{
    return context == unused ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void register_all(const uint8_t *pieces, int withdraws)
{
    static struct records all[PIECES];
    for (size_t i = 0; i < PIECES; i++) {
        all[i] = records_for(pieces + i * PIECE_SIZE);
#ifdef LLVM_LIBUNWIND
        register_frame(&all[i].fde_length);
#else
        register_frame(&all[i]);
#endif
    }
    if (withdraws)
        deregister_frame(&all[CHOSEN]);
}

static struct object {
    Elf64_Ehdr header;
    Elf64_Shdr sections[5];
    Elf64_Sym symbols[2];
    struct records records;
    char names[64];
} object = {.names = "\0.text\0.symtab\0.eh_frame\0.debug_frame\0_ZN5query4scanEv"};

static struct {
    void *next, *previous, *file;
    uint64_t size;
} entry = {NULL, NULL, &object, sizeof object};

struct {
    uint32_t version, action;
    void *latest, *first;
} descriptor __asm__("__jit_debug_descriptor") = {1};

#define PART(field) offsetof(struct object, field), sizeof object.field

static void tell_debuggers(const uint8_t *piece, int is_debug_frame)
{
    object.header = (Elf64_Ehdr){ELFMAG "\2\1\1",
                                 ET_REL,
                                 EM_X86_64,
                                 EV_CURRENT,
                                 .e_shoff = offsetof(struct object, sections),
                                 .e_ehsize = sizeof(Elf64_Ehdr),
                                 .e_shentsize = sizeof(Elf64_Shdr),
                                 .e_shnum = 5,
                                 .e_shstrndx = 1};
    object.sections[1] = (Elf64_Shdr){0, SHT_STRTAB, 0, 0, PART(names)};
    object.sections[2] =
        (Elf64_Shdr){1, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, (uintptr_t)piece, 0, sizeof code};
    object.sections[3] =
        (Elf64_Shdr){7, SHT_SYMTAB, 0, 0, PART(symbols), 1, 1, 8, sizeof(Elf64_Sym)};
    object.sections[4] = (Elf64_Shdr){is_debug_frame ? 25 : 15, SHT_PROGBITS, 0, 0, PART(records)};
    object.symbols[1] = (Elf64_Sym){38, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 2, 0, sizeof code};
    object.records = records_for(piece);
    if (is_debug_frame) {
        object.records.cie_id = UINT32_MAX;
        object.records.fde_cie = 0;
    }
    descriptor.first = &entry;
}

/* The test removes it, by the path that is printed. */
static void write_perf_map(const uint8_t *piece, const char *how)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    unlink(path);
    FILE *map = fopen(getenv("LINK_TO") ?: path, "wx");
    if (!map || (getenv("LINK_TO") && symlink(getenv("LINK_TO"), path) != 0))
        exit(1);
    if (strcmp(how, "perf_huge") == 0) {
        fprintf(map, "%p 8 replaced\n", (const void *)piece);
        fseeko(map, (off_t)1 << 36, SEEK_SET);
        fputc('\n', map);
    }
    fprintf(map, "%p 8 replaced\nnonsense\n%lx 8 JS:*scan rows.js:3\n%p 8 neighbour\n%p 8 unfinis",
            (const void *)piece, (uintptr_t)piece, (const void *)(piece + 8), (const void *)piece);
    fflush(map);
    if (strcmp(how, "perf_buried") == 0 && ftruncate(fileno(map), (off_t)1 << 36) != 0)
        exit(1);
    /* The name's line lies across the start of the last MiB. */
    if (strcmp(how, "perf_long") == 0 && ftruncate(fileno(map), (1 << 20) + 45) != 0)
        exit(1);
    if (strcmp(how, "perf_old") == 0)
        futimens(fileno(map), (struct timespec[]){{0}, {time(NULL) - 60}});
    if (strcmp(how, "perf_of_another") == 0 && fchown(fileno(map), getuid() + 1, -1) != 0)
        exit(1);
    fclose(map);
    printf("%s\n", path);
    fflush(stdout);
}

static int sorts;

OPAQUE static void crash(void)
{
    if (sorts)
        _Unwind_Backtrace(go_on, NULL);
    *(volatile int *)0 = 1;
}

OPAQUE static void prepare_more(void)
{
    __asm__ volatile("");
}

/* It leaves a whole chain of return addresses where the generated frame will be. */
OPAQUE static void prepare(int depth)
{
    if (depth)
        prepare(depth - 1);
    else
        prepare_more();
    __asm__ volatile("");
}

OPAQUE static void run_query(generated *function)
{
    prepare(2);
    function(crash);
}

static generated *pooled_code;
static pthread_barrier_t all_are_in;

static void wait_for_ever(void)
{
    pthread_barrier_wait(&all_are_in);
    for (;;)
        pause();
}

/* No search beyond this code can succeed, and much memory lies above its stack. */
static void *run_in_pool(void *top)
{
    __asm__ volatile("mov %0, %%rsp; xor %%ebp, %%ebp; jmp *%1" ::"a"(top), "c"(pooled_code),
                     "D"(wait_for_ever));
    return NULL;
}

static void fill_pool(generated *function)
{
    char *pool = mmap(NULL, (size_t)POOLED_THREADS << 20, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    pooled_code = function;
    pthread_barrier_init(&all_are_in, NULL, POOLED_THREADS + 1);
    for (size_t i = 1; i <= POOLED_THREADS; i++) {
        if (pthread_create(&(pthread_t){0}, NULL, run_in_pool, pool + (i << 16) - 8) != 0)
            exit(1);
    }
    pthread_barrier_wait(&all_are_in);
}

int main(int argc, char **argv)
{
    uint8_t *pieces = mmap(NULL, (size_t)PIECES * PIECE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *piece = memcpy(pieces + (size_t)CHOSEN * PIECE_SIZE, code, sizeof code);
    const char *how = argv[argc - 1];
    sorts = strcmp(how, "registered_and_used") == 0;
    if (strncmp(how, "registered", strlen("registered")) == 0)
        register_all(pieces, strcmp(how, "registered_and_withdrawn") == 0);
    if (strncmp(how, "gdb", strlen("gdb")) == 0)
        tell_debuggers(piece, strcmp(how, "gdb_debug_frame") == 0);
    if (strncmp(how, "perf", strlen("perf")) == 0)
        write_perf_map(piece, how);
    if (strcmp(how, "pool") == 0)
        fill_pool((generated *)piece);
    run_query((generated *)piece);
    return 0;
}
