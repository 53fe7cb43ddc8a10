/* For a process of ours that works on another's memory, and whose own end must cost nothing. */
#pragma once

/*
 * The OOM killer takes it first, and it leaves no core: RLIMIT_CORE does not stop one that is piped
 * to a program. Its forks inherit both.
 */
void become_expendable(void);
