/* Included before each file of a shipped engine, so that one built on a new glibc runs on 2.28, as
 * RHEL 8 has. It binds the calls that have had new versions since then to their old ones. */
#pragma once

#ifdef __aarch64__
#define NP_FIRST_GLIBC "GLIBC_2.17"
#define NP_THREADS_GLIBC "GLIBC_2.17"
#else
#define NP_FIRST_GLIBC "GLIBC_2.2.5"
#define NP_THREADS_GLIBC "GLIBC_2.3.3"
#endif

#define NP_BIND(name, old, version) __asm__(".symver " #name "," #old "@" version);
#define NP_OLD(name) NP_BIND(name, name, NP_FIRST_GLIBC)

/* clang-format off */
NP_BIND(np_first_libc_start_main, __libc_start_main, NP_FIRST_GLIBC)
NP_OLD(dlerror) NP_OLD(dlopen) NP_OLD(dlsym) NP_OLD(exp2) NP_OLD(log2)
NP_OLD(pthread_attr_setstacksize) NP_OLD(pthread_create) NP_OLD(pthread_join)
NP_BIND(pthread_condattr_setclock, pthread_condattr_setclock, NP_THREADS_GLIBC)
NP_BIND(__isoc23_strtol, strtol, NP_FIRST_GLIBC) NP_BIND(__isoc23_strtoul, strtoul, NP_FIRST_GLIBC)
NP_BIND(__isoc23_strtoull, strtoull, NP_FIRST_GLIBC)
    /* clang-format on */
