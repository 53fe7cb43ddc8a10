/* A Node addon whose functions crash and sleep. It declares the little of Node-API that it uses. */
#include <dlfcn.h>
#include <stddef.h>
#include <unistd.h>

typedef void *callback(void *env, void *info);
int napi_create_function(void *env, const char *name, size_t length, callback *function, void *data,
                         void **result);
int napi_set_named_property(void *env, void *object, const char *name, void *value);
void *napi_register_module_v1(void *env, void *exports);

static int *volatile nowhere;

static void *addon_crash(void *env, void *info)
{
    (void)env;
    *nowhere = 1;
    return info;
}

static void *addon_crash_in_the_future(void *env, void *info)
{
    *(int *)dlsym(RTLD_DEFAULT, "_ZN2v88internal7Version6major_E") = 99;
    return addon_crash(env, info);
}

static void *addon_sleep(void *env, void *info)
{
    (void)env;
    (void)info;
    static const char ready[] = "ready\n";
    char byte;
    if (write(STDOUT_FILENO, ready, sizeof ready - 1) < 0 || read(STDIN_FILENO, &byte, 1) < 0)
        _exit(1);
    return NULL;
}

static void add(void *env, void *exports, const char *name, callback *function)
{
    void *value;
    napi_create_function(env, "", 0, function, NULL, &value);
    napi_set_named_property(env, exports, name, value);
}

void *napi_register_module_v1(void *env, void *exports)
{
    add(env, exports, "crash", addon_crash);
    add(env, exports, "crashInTheFuture", addon_crash_in_the_future);
    add(env, exports, "sleep", addon_sleep);
    return exports;
}
