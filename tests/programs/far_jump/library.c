/* It is on no stack, so only a reader of variables opens its DWARF. */
void elsewhere(void);

static volatile char room[1];

void elsewhere(void)
{
    room[0] = 1;
}
