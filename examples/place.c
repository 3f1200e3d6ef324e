/* Imports a file, places a job around those that hold hosts, and prints its hostfile.
 *
 *   cc place.c $(pkg-config --cflags --libs netplace) -o place
 *   ./place cluster.db topology.json '{"nodes": 16, "reserve": true}' */
#include <inttypes.h>
#include <netplace/netplace.h>
#include <stdio.h>

static void print_note(void *stream, const char *line)
{
    fprintf(stream, "place: %s\n", line);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: place DB FILE OPTIONS\n", stderr);
        return 2;
    }
    np_error err;
    np_session *session = NULL;
    if (np_session_open(argv[1], "example", &session, &err) != NP_OK) {
        print_note(stderr, err.message);
        return 1;
    }
    np_session_observe(session, NULL, print_note, stderr);

    const char *files[] = {argv[2], NULL};
    np_ranking *ranking = NULL;
    char *hostfile = NULL;
    int failed = np_session_import(session, files, NULL, NULL, &err) ||
                 np_session_place(session, argv[3], &ranking, &err) ||
                 np_ranking_launch_file(ranking, NULL, &hostfile, &err);
    if (failed) {
        print_note(stderr, err.message);
    } else {
        fputs(hostfile, stdout);
        fprintf(stderr, "A step should take %.3g s.\n", np_ranking_step_seconds(ranking));
        if (np_ranking_id(ranking) != 0)
            fprintf(stderr, "This is placement %" PRId64 ".\n", np_ranking_id(ranking));
    }
    np_text_free(hostfile);
    np_ranking_free(ranking);
    np_session_close(session);
    return failed;
}
