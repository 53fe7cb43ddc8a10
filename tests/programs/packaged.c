/* Has NOTE as its ELF package note, removes its own file, and crashes. */
#include <elf.h>
#include <unistd.h>

#ifndef NOTE
#define NOTE "{}"
#endif

__attribute__((section(".note.package"), used, aligned(4))) static const struct {
    Elf64_Nhdr header;
    char owner[4];
    char text[(sizeof NOTE + 3) / 4 * 4];
} note = {{4, sizeof NOTE, 0xcafe1a7e}, "FDO", NOTE};

static int *volatile nowhere;

int main(int argc, char **argv)
{
    unlink(argv[0]);
    *nowhere = argc;
    return 0;
}
