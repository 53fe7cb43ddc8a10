/* Defines what kinds.c only declares. */
struct hidden {
    int secret;
};

struct twin {
    int first;
};

struct hidden *make_hidden(void);
struct twin *make_twin(void);

struct hidden *make_hidden(void)
{
    static struct hidden hidden = {42};
    return &hidden;
}

struct twin *make_twin(void)
{
    static struct twin twin = {1};
    return &twin;
}
