#include "base/units.h"
#include "cli/api.h"
#include "cli/listing.h"
#include "ops/verify/collectives.h"
#include <math.h>
#include <stdio.h>

static double figure(const cJSON *object, const char *key)
{
    return np_json_number(object, key, NAN);
}

static np_phrase duration(const cJSON *order, const char *key)
{
    return np_quantity(figure(order, key), NP_DURATION);
}

static void print_order(const char *name, const cJSON *order)
{
    printf("%-10s %10s %10s   %s to %s%s\n", name, duration(order, "predicted_seconds").text,
           duration(order, "measured_seconds").text, duration(order, "least_seconds").text,
           duration(order, "most_seconds").text,
           np_json_flag(order, "processor_bound") ? ", slowed by the processor" : "");
}

static void print_table(const cJSON *result)
{
    const cJSON *given = np_json_get(result, "given"), *chosen = np_json_get(result, "chosen");
    np_print_plain("%-10s %10s %10s   range of %.0f steps over %s\n", "order", "predicted",
                   "measured", figure(result, "repeats"), np_json_text(result, "engine"));
    print_order("as given", given);
    print_order("chosen", chosen);
    printf("The hosts as given take %.2f times as long as the chosen order.\n",
           figure(given, "measured_seconds") / figure(chosen, "measured_seconds"));
    if (figure(result, "share_sent") < 1)
        printf("%.2g%% of the bytes were sent, and the times are scaled up to all of them.\n",
               100 * figure(result, "share_sent"));
}

/* In nccl-tests' units, so that the two can be compared. */
static void print_collectives(const cJSON *rows)
{
    const char *last = NULL;
    const cJSON *row;
    cJSON_ArrayForEach (row, rows) {
        const char *kind = np_json_text(row, "collective");
        if (g_strcmp0(kind, last) != 0)
            np_print_plain("\n%s, %.0f ranks\n%12s %11s %11s %11s %11s %11s %11s %7s\n", kind,
                           figure(row, "ranks"), "size (B)", "time (us)", "p50 (us)", "p95 (us)",
                           "p99 (us)", "algbw GB/s", "busbw GB/s", "wrong");
        last = kind;
        printf("%12.0f %11.1f %11.1f %11.1f %11.1f %11.4g %11.4g %7.0f\n", figure(row, "bytes"),
               figure(row, "mean_us"), figure(row, "p50_us"), figure(row, "p95_us"),
               figure(row, "p99_us"), figure(row, "algorithm_gbit") / 8,
               figure(row, "bus_gbit") / 8, figure(row, "wrong_values"));
    }
}

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) result = NULL;
    NP_TRY(np_call_own(call, &result, err));
    if (np_call_wants_json(call)) {
        np_print_json(result);
    } else {
        print_table(result);
        print_collectives(np_json_get(result, "collectives"));
    }
    return np_collectives_check_values(np_json_get(result, "collectives"), err);
}

const np_command np_command_verify = {
    .name = "verify",
    .summary = "time a job's real traffic in the chosen order and in the order as given",
    .example = "netplace verify --nodes 16 --allreduce-bytes 1GiB",
    .common = "nodes order hosts step-limit collectives",
    .operation = "verify",
    .winds_down = true,
    .run = run,
};
