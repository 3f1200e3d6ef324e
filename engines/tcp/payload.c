#include "engines/tcp/payload.h"

#include "prober/wire/system.h"
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#define BLOCK_BYTES (128 << 10)
#define FILE_BYTES (2 << 20)
#define COLLAPSE_ADVICE 25 /* MADV_COLLAPSE, which older headers lack */

static uint32_t block[BLOCK_BYTES / sizeof(uint32_t)];
static int file = -1;

static void fill_block(void)
{
    uint32_t state = 1;
    for (size_t i = 0; i < sizeof block / sizeof *block; i++)
        block[i] = state = state * 1664525 + 1013904223;
}

static const void *filled_block(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_block);
    return block;
}

/* sendfile pays for each page. Kernels before 6.1 refuse, and keep small ones. */
static void gather_into_huge_page(void)
{
    char *room = mmap(NULL, 2 * FILE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return;
    char *aligned = room + -(uintptr_t)room % FILE_BYTES;
    if (mmap(aligned, FILE_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED)
        madvise(aligned, FILE_BYTES, COLLAPSE_ADVICE);
    munmap(room, 2 * FILE_BYTES);
}

static void make_file(void)
{
    int made = memfd_create("netplace-payload", MFD_CLOEXEC);
    for (size_t size = 0; size < FILE_BYTES; size += BLOCK_BYTES)
        if (!np_write_all(made, filled_block(), BLOCK_BYTES))
            return;
    file = made;
    gather_into_huge_page();
}

bool np_payload_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_file);
    return file >= 0;
}

ssize_t np_payload_send(int fd, size_t count)
{
    if (count <= BLOCK_BYTES)
        return send(fd, filled_block(), count, MSG_NOSIGNAL);
    if (!np_payload_prepare())
        return -1;
    return sendfile(fd, file, &(off_t){0}, count < FILE_BYTES ? count : FILE_BYTES);
}
