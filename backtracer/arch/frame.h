/* What a machine frame's address means, and how far the frame can be believed. */
#pragma once

enum site_kind {
    SITE_PC,     /* the instruction that was about to run */
    SITE_RETURN, /* a return address: the call is the instruction before it */
};

/* How a frame was found, from certain to guessed. */
enum frame_trust {
    TRUST_CONTEXT,
    TRUST_CFI,
    TRUST_FRAME_POINTER,
    TRUST_SCAN
};
