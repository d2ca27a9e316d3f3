/* Which tables this CPU, and its operating system, can run. */
#include "simd.h"

#ifdef RW_X86
#ifdef _MSC_VER
#include <intrin.h>

static int cpuid_bit(int leaf, int reg, int bit) {
    int registers[4];
    __cpuid(registers, 0);
    if (registers[0] < leaf) return 0;
    __cpuidex(registers, leaf, 0);
    return (registers[reg] >> bit) & 1;
}

/* Wide registers are usable only if the operating system saves them. */
static int saves(unsigned state) { return cpuid_bit(1, 2, 27) && (_xgetbv(0) & state) == state; }

static int has_popcnt(void) { return cpuid_bit(1, 2, 23); }
static int has_avx2(void) { return saves(0x06) && cpuid_bit(7, 1, 5); }
static int has_avx512bw(void) { return saves(0xe6) && cpuid_bit(7, 1, 16) && cpuid_bit(7, 1, 30); }
static int has_avx512(void) { return saves(0xe6) && cpuid_bit(7, 1, 16) && cpuid_bit(7, 2, 14); }
#else
static int has_popcnt(void) { return __builtin_cpu_supports("popcnt"); }
static int has_avx2(void) { return __builtin_cpu_supports("avx2"); }
static int has_avx512bw(void) { return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw"); }
static int has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vpopcntdq");
}
#endif
#endif

int rw_available(const rw_simd **found) {
    int n = 0;
    found[n++] = &rw_portable;
#if defined(RW_X86)
    if (has_popcnt()) found[n++] = &rw_popcnt;
    if (has_popcnt() && has_avx2()) found[n++] = &rw_avx2;
    if (has_popcnt() && has_avx512bw()) found[n++] = &rw_avx512bw;
    if (has_popcnt() && has_avx512()) found[n++] = &rw_avx512;
#elif defined(RW_ARM)
    found[n++] = &rw_neon;
#endif
    return n;
}
