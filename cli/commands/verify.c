#include "ops/verify/verify.h"
#include "base/units.h"
#include "cli/context.h"
#include <stdio.h>

static void print_order(const char *name, const np_timed_order *order)
{
    printf(
        "%-10s %10s %10s   %s to %s%s\n", name, np_quantity(order->predicted_s, NP_DURATION).text,
        np_quantity(order->measured_s, NP_DURATION).text,
        np_quantity(order->least_s, NP_DURATION).text, np_quantity(order->most_s, NP_DURATION).text,
        order->cpu_bound ? ", slowed by the processor" : "");
}

static void print_table(const np_verification *result)
{
    printf("%-10s %10s %10s   range of %u steps over %s\n", "order", "predicted", "measured",
           result->repeats, result->engine);
    print_order("as given", &result->given);
    print_order("chosen", &result->chosen);
    printf("The hosts as given take %.2f times as long as the chosen order.\n",
           result->given.measured_s / result->chosen.measured_s);
    if (result->scale < 1)
        printf("%.2g%% of the bytes were sent, and the times are scaled up to all of them.\n",
               100 * result->scale);
}

/* In nccl-tests' units, so that the two can be compared. */
static void print_sweep(const GArray *trials)
{
    for (guint i = 0; i < trials->len; i++) {
        const np_collective_trial *trial = &g_array_index(trials, np_collective_trial, i);
        if (i == 0 || trial->kind != trial[-1].kind)
            printf("\n%s, %u ranks\n%12s %11s %11s %11s %11s %11s %11s %7s\n",
                   np_collective_kind_names[trial->kind], trial->ranks, "size (B)", "time (us)",
                   "p50 (us)", "p95 (us)", "p99 (us)", "algbw GB/s", "busbw GB/s", "wrong");
        printf("%12" G_GUINT64_FORMAT
               " %11.1f %11.1f %11.1f %11.1f %11.4g %11.4g %7" G_GUINT64_FORMAT "\n",
               trial->bytes, trial->mean_us, trial->p50_us, trial->p95_us, trial->p99_us,
               trial->algorithm_gbit / 8, trial->bus_gbit / 8, trial->wrong_values);
    }
}

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(np_context) context = NULL;
    NP_TRY(np_call_context(call, &context, err));
    g_autoptr(np_verification) result = NULL;
    NP_TRY(np_op_verify(context, call->options, &result, err));
    if (np_call_wants_json(call)) {
        g_autoptr(cJSON) json = np_verification_to_json(result);
        np_print_json(json);
    } else {
        print_table(result);
        print_sweep(result->sweep);
    }
    return np_collectives_check_values(result->sweep, err);
}

const np_command np_command_verify = {
    .name = "verify",
    .summary = "time a job's real traffic in the chosen order and in the order as given",
    .example = "netplace verify --nodes 16 --allreduce-bytes 1GiB",
    .groups = (const np_option_group *const[]){NP_VERIFY_GROUPS, &np_text_or_json_options, NULL},
    .winds_down = true,
    .run = run,
};
