/* Built twice. The code of the two differs in nothing but the size of its frame. */
#ifndef FRAME_SIZE
#define FRAME_SIZE 256
#endif

void call_back(void (*callback)(void));

void call_back(void (*callback)(void))
{
    volatile char room[FRAME_SIZE];
    for (int i = 0; i < FRAME_SIZE; i++)
        room[i] = 0;
    callback();
    room[0] = room[1];
}
