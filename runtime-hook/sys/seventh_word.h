/*
 * For a stand-in that ends in a jump to a variadic function of up to seven words.
 *
 * On x86-64 the seventh is on the stack, where the jump leaves it. It must have no name there: the
 * compiler would load it and store it back. If the caller passed fewer, that word is a variable of
 * the caller's, such as a futex, and the store would undo what another thread wrote meanwhile.
 */
#pragma once

#ifdef __x86_64__
#define AND_SEVENTH(word)
#else
#define AND_SEVENTH(word) , word
#endif
