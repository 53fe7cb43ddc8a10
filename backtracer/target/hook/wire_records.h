/* The hook's records in our own terms, whether it sent them or left them in a core. */
#pragma once

#include "backtracer/target/threads.h"
#include "protocol/crash_context.h"

struct signal_info wire_records_signal(const struct wire_signal *wire);
void wire_records_take_thread(struct thread *thread, const struct wire_thread *wire);
