/* A library for the crasher's in_library step. Built with CRASH_AT_LOAD, it faults as it loads. */

void plugin_call(void (*callback)(char **), char **rest);

void plugin_call(void (*callback)(char **), char **rest)
{
    callback(rest); /* @plugin_call */
}

#ifdef CRASH_AT_LOAD
__attribute__((constructor)) static void plugin_load(void)
{
    static int *volatile settings;
    *settings = 1; /* @plugin_load */
}
#endif
