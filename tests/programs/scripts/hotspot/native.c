/* The native methods of Stacks.java. */
#include <jni.h>
#include <unistd.h>

static int *volatile nowhere;

JNIEXPORT void Java_Stacks_stop(JNIEnv *env, jclass class, jint how, jboolean is_recorded)
{
    (void)env, (void)class, (void)is_recorded;
    if (how == 1)
        *nowhere = 1;
    char byte;
    if (how == 2 && write(STDOUT_FILENO, "ready\n", 6) > 0 && read(STDIN_FILENO, &byte, 1) >= 0)
        _exit(0);
}

JNIEXPORT jint Java_Stacks_callBack(JNIEnv *env, jclass class, jint how)
{
    jmethodID inner = (*env)->GetStaticMethodID(env, class, "inner", "(I)V");
    (*env)->CallStaticVoidMethod(env, class, inner, how);
    return (*env)->ExceptionCheck(env);
}
