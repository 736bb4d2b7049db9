// Reads one value too many, to prove that a sanitizer is watching.
#include "portable.h"

KERNEL(overrun, const float* in, float* out) { FOR_EACH(i) out[i] = in[i + 1]; }
