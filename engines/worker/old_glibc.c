/* The C runtime's start-up file asks for the newest version of this call, and the linker sends it
 * here. old_glibc.h binds the call below to the first. */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typedef int starter(void *main, int argc, char **argv, void *init, void *fini, void *loader_fini,
                    void *stack_end);
starter np_first_libc_start_main, __wrap___libc_start_main;

int __wrap___libc_start_main(void *main, int argc, char **argv, void *init, void *fini,
                             void *loader_fini, void *stack_end)
{
    return np_first_libc_start_main(main, argc, argv, init, fini, loader_fini, stack_end);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
