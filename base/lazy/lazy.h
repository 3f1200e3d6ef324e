/* Loading libcurl, libpq, libmicrohttpd, libxml2 and the forty libraries behind them takes longer
 * than most commands do. So the headers here stand in for theirs, and load each on its first call.
 * A function that they do not list still works, but links its library into the program again. */
#pragma once

extern const char np_libcurl[], np_libmicrohttpd[], np_libpq[], np_libxml2[];

/* Ends the program if it is not there, as the system's loader would have. libnetplace is linked to
 * these libraries, so it never does. */
void *np_lazy_symbol(const char *library, const char *name, void *_Atomic *found);

#define NP_LAZY(library, name)                                                                     \
    (*({                                                                                           \
        static void *_Atomic np_found;                                                             \
        (__typeof__(name) *)np_lazy_symbol(library, #name, &np_found);                             \
    }))
