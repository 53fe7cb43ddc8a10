/* The part of the program that is in C. */
#pragma once

void c_null(void);
void c_bad_call(void);
void c_abort(void);
void c_calls_back(int depth);
void c_starts_thread(void);
