/* The native methods of Stacks.java. JNI's few numbers are here, so that lint needs no JDK. */
#include <stdbool.h>
#include <unistd.h>

struct jni {
    void *before[113];
    void *(*get_static_method)(struct jni **env, void *type, const char *name, const char *takes);
    void *between[27];
    void (*call_static_void)(struct jni **env, void *type, void *method, ...);
};

void Java_Stacks_stop(struct jni **env, void *type, int how, bool is_recorded);
int Java_Stacks_callBack(struct jni **env, void *type, int how);

static int *volatile nowhere;

void Java_Stacks_stop(struct jni **env, void *type, int how, bool is_recorded)
{
    (void)env, (void)type, (void)is_recorded;
    if (how == 1)
        *nowhere = 1;
    char byte;
    if (how == 2 && write(STDOUT_FILENO, "ready\n", 6) > 0 && read(STDIN_FILENO, &byte, 1) >= 0)
        _exit(0);
}

int Java_Stacks_callBack(struct jni **env, void *type, int how)
{
    (*env)->call_static_void(env, type, (*env)->get_static_method(env, type, "inner", "(I)V"), how);
    return how;
}
