/* A bug in native code, for runtimes to call: by name, as a JNI method, or as a Node addon. */
int *volatile native_nowhere;

void native_bug(void);
void Java_Faults_crash(void);
void napi_register_module_v1(void);

__attribute__((noinline)) void native_bug(void)
{
    *native_nowhere = 1; /* @native_bug */
}

void Java_Faults_crash(void)
{
    native_bug();
}

void napi_register_module_v1(void)
{
    native_bug();
}
