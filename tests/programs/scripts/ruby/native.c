/* A Ruby extension. It declares the little that it needs, so that one build suits every version. */
#include <stdint.h>
#include <unistd.h>

typedef uintptr_t VALUE;

void rb_define_global_function(const char *name, VALUE (*function)(VALUE, VALUE), int count);
void *rb_thread_call_without_gvl(void *(*function)(void *), void *argument, void (*wake)(void *),
                                 void *wake_argument);
VALUE rb_yield(VALUE value);
VALUE rb_ensure(VALUE (*body)(VALUE), VALUE argument, VALUE (*after)(VALUE), VALUE after_argument);
void Init_native(void);

static int *volatile nowhere;

static VALUE native_crash(VALUE self, VALUE is_time)
{
    if (is_time)
        *nowhere = 1;
    return self;
}

static void *rest(void *argument)
{
    for (;;)
        pause();
    return argument;
}

static VALUE native_rest(VALUE self, VALUE is_time)
{
    if (is_time)
        rb_thread_call_without_gvl(rest, NULL, NULL, NULL);
    return self;
}

static VALUE nothing(VALUE value)
{
    return value;
}

/* rb_ensure() has a tag of its own, which is no run's. */
static VALUE native_yield(VALUE self, VALUE value)
{
    volatile VALUE result = rb_ensure(rb_yield, value, nothing, self);
    return result;
}

void Init_native(void)
{
    rb_define_global_function("native_crash", native_crash, 1);
    rb_define_global_function("native_rest", native_rest, 1);
    rb_define_global_function("native_yield", native_yield, 1);
}
