#include "ops/cloud/cost_report.h"

#include "base/units.h"
#include <math.h>

#define HOUR_S 3600.0
/* Less than this is within the error of a probe. */
#define LEAST_GAIN 0.05

static double price_of(const np_acquisition *acquisition)
{
    return acquisition->asked.price;
}

static uint32_t most_of(const np_acquisition *acquisition)
{
    return acquisition->nodes + acquisition->asked.spare;
}

char *np_cost_report_plan(const np_acquisition *acquisition)
{
    const char *type = acquisition->cloud->settings.instance_type;
    uint32_t most = most_of(acquisition);
    uint32_t rounds = acquisition->asked.rounds;
    double price = price_of(acquisition);
    double hold_s = acquisition->asked.hold;
    GString *text = g_string_new(NULL);
    if (acquisition->resumed) {
        g_string_printf(text, "resuming the lease %s, which is %s", acquisition->lease->id,
                        np_lease_state_names[acquisition->lease->state]);
        return g_string_free(text, false);
    }
    g_string_printf(text, "this launches up to %u instances%s%s with %s (%s), and keeps ", most,
                    type != NULL ? " of " : "", type ?: "", acquisition->lease->provider,
                    acquisition->lease->scope);
    if (acquisition->asked.prepaid || acquisition->cloud->settings.capacity_block)
        g_string_append(text, "them all, since they are prepaid");
    else if (rounds > 1 && most > acquisition->nodes)
        g_string_append_printf(text, "the best %u, replacing the %u worst between %u rounds",
                               acquisition->nodes, most - acquisition->nodes, rounds);
    else
        g_string_append_printf(text, "the best %u", acquisition->nodes);
    if (!isnan(price))
        g_string_append_printf(
            text,
            ". They cost %.2f an hour while probing, and %.2f an hour once kept; "
            "if this run fails, holding them for %s costs %.2f",
            most * price, acquisition->nodes * price, np_quantity(hold_s, NP_DURATION).text,
            most * price * hold_s / HOUR_S);
    return g_string_free(text, false);
}

cJSON *np_cost_report_plan_to_json(const np_acquisition *acquisition)
{
    double price = price_of(acquisition);
    double hold_s = acquisition->asked.hold;
    cJSON *plan = cJSON_CreateObject();
    cJSON_AddTrueToObject(plan, "dry_run");
    np_json_add_text(plan, "provider", acquisition->lease->provider);
    np_json_add_text(plan, "scope", acquisition->lease->scope);
    np_json_add_known(plan, "nodes", acquisition->nodes);
    np_json_add_known(plan, "count", most_of(acquisition));
    np_json_add_known(plan, "rounds", acquisition->asked.rounds);
    np_json_add_known(plan, "hold_seconds", hold_s);
    np_json_add_known(plan, "cost_per_hour", most_of(acquisition) * price);
    np_json_add_known(plan, "kept_cost_per_hour", acquisition->nodes * price);
    np_json_add_known(plan, "hold_cost", most_of(acquisition) * price * hold_s / HOUR_S);
    return plan;
}

char *np_cost_report_held(const np_acquisition *acquisition, uint32_t count)
{
    const np_lease *lease = acquisition->lease;
    double hours = count * (double)MAX(lease->deadline - np_date_now(), 0) / HOUR_S;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%u instances are held until %s, which costs %.2f instance-hours", count,
                    np_date(lease->deadline).text, hours);
    if (!isnan(price_of(acquisition)))
        g_string_append_printf(text, ", or %.2f", hours * price_of(acquisition));
    g_string_append_printf(text,
                           ".\n  go on with them:  netplace cloud acquire --resume %s\n"
                           "  release them now: netplace cloud release %s\n  after that time, %s",
                           lease->id, lease->id,
                           !acquisition->asked.no_watchdog
                               ? "a watchdog releases them, if this machine is still up"
                           : lease->timed && lease->state == NP_LEASE_ACQUIRING
                               ? "they shut down, and netplace cloud gc clears what is left"
                               : "they keep costing until netplace cloud gc runs");
    return g_string_free(text, false);
}

static uint32_t count_with(const np_lease *lease, np_fate fate)
{
    uint32_t count = 0;
    for (guint i = 0; i < lease->instances->len; i++)
        count += g_array_index(lease->instances, np_leased, i).fate == fate;
    return count;
}

/* The share of communication time saved, against the first instances in the provider's order. */
static double gain_of(const np_acquisition *acquisition)
{
    return 1 - acquisition->lease->placed_step_seconds / acquisition->lease->given_step_seconds;
}

/* The same of a whole training step. NaN where compute is unknown, or the first instances were not
 * the last placement's given order. */
static double training_gain_of(const np_acquisition *acquisition)
{
    const np_placement *placement = acquisition->placed ? acquisition->placed->placement : NULL;
    if (placement == NULL || placement->given.seconds != acquisition->lease->given_step_seconds)
        return NAN;
    return 1 - placement->price.training_seconds / placement->given.training_seconds;
}

/* With a share `saved` off each step, an hour does 1 / (1 - saved) hours of the slower job's work.
 * The price cancels out. */
static double payback_hours(const np_acquisition *acquisition)
{
    const np_lease *lease = acquisition->lease;
    if (!(gain_of(acquisition) >= LEAST_GAIN))
        return NAN;
    double saved = training_gain_of(acquisition);
    if (isnan(saved))
        saved = gain_of(acquisition) * (1 - acquisition->asked.compute_share);
    if (saved <= 0)
        return NAN;
    double spent_hours = (lease->spare_seconds + lease->probe_seconds) / HOUR_S;
    return spent_hours * (1 - saved) / (saved * count_with(lease, NP_FATE_JOB));
}

static void append_amount(GString *text, const np_acquisition *acquisition, double seconds)
{
    if (isnan(price_of(acquisition)))
        g_string_append_printf(text, "%.2f instance-hours", seconds / HOUR_S);
    else
        g_string_append_printf(text, "%.2f", seconds / HOUR_S * price_of(acquisition));
}

char *np_cost_report_outcome(const np_acquisition *acquisition)
{
    const np_lease *lease = acquisition->lease;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "kept %u instance%s", count_with(lease, NP_FATE_JOB),
                    count_with(lease, NP_FATE_JOB) == 1 ? "" : "s");
    if (count_with(lease, NP_FATE_SPARE) > 0)
        g_string_append_printf(text, " and %u prepaid spares", count_with(lease, NP_FATE_SPARE));
    g_string_append_printf(text, ", and let %u go. The spares cost ",
                           count_with(lease, NP_FATE_DROPPED));
    append_amount(text, acquisition, lease->spare_seconds);
    g_string_append(text, ", and probing ");
    append_amount(text, acquisition, lease->probe_seconds);
    if (isnan(gain_of(acquisition)))
        g_string_append(text, ". There is no figure for the first instances to compare with");
    else if (isnan(payback_hours(acquisition)))
        g_string_append(text, ". The first instances, in the provider's order, would have done as "
                              "well, so this does not pay back");
    else if (!isnan(training_gain_of(acquisition)))
        g_string_append_printf(
            text,
            ". Training is predicted to take %.1f%% less time than on the first "
            "instances in the provider's order, which pays back after %.2f job hours",
            100 * training_gain_of(acquisition), payback_hours(acquisition));
    else
        g_string_append_printf(
            text,
            ". Communication is predicted to take %.0f%% less time than on the first instances in "
            "the provider's order. If computing is %.0f%% of a step (--compute-share), that pays "
            "back after %.2f job hours",
            100 * gain_of(acquisition), 100 * acquisition->asked.compute_share,
            payback_hours(acquisition));
    g_string_append_printf(text, ".\nWhen the job is done: netplace cloud release %s", lease->id);
    return g_string_free(text, false);
}

static cJSON *cost_to_json(const np_acquisition *acquisition)
{
    const np_lease *lease = acquisition->lease;
    cJSON *cost = cJSON_CreateObject();
    np_json_add_known(cost, "spare_instance_hours", lease->spare_seconds / HOUR_S);
    np_json_add_known(cost, "probe_instance_hours", lease->probe_seconds / HOUR_S);
    np_json_add_known(cost, "spares", lease->spare_seconds / HOUR_S * price_of(acquisition));
    np_json_add_known(cost, "probing", lease->probe_seconds / HOUR_S * price_of(acquisition));
    np_json_add_known(cost, "given_step_seconds", lease->given_step_seconds);
    np_json_add_known(cost, "placed_step_seconds", lease->placed_step_seconds);
    np_json_add_known(cost, "communication_gain", gain_of(acquisition));
    np_json_add_known(cost, "payback_job_hours", payback_hours(acquisition));
    return cost;
}

cJSON *np_cost_report_outcome_to_json(const np_acquisition *acquisition)
{
    static const char *const spent[NP_SPENT_KINDS] = {"launch", "wait", "probe", "keep"};
    const np_lease *lease = acquisition->lease;
    cJSON *outcome = cJSON_CreateObject();
    np_json_add_text(outcome, "lease", lease->id);
    np_json_add_text(outcome, "provider", lease->provider);
    np_json_add_known(outcome, "rounds", lease->round);
    np_json_add_known(outcome, "snapshot", (double)lease->snapshot);
    cJSON *hosts = cJSON_AddArrayToObject(outcome, "hosts");
    cJSON *instances = cJSON_AddArrayToObject(outcome, "instances");
    for (guint i = 0; i < lease->instances->len; i++) {
        const np_leased *leased = &g_array_index(lease->instances, np_leased, i);
        cJSON *instance = np_json_append_object(instances);
        np_json_add_text(instance, "id", leased->id);
        np_json_add_text(instance, "host", leased->host);
        np_json_add_text(instance, "fate", np_fate_names[leased->fate]);
        if (leased->fate == NP_FATE_JOB)
            np_json_append_text(hosts, leased->host);
    }
    cJSON_AddItemToObject(outcome, "cost", cost_to_json(acquisition));
    cJSON *seconds = cJSON_AddObjectToObject(outcome, "seconds");
    for (size_t i = 0; i < NP_SPENT_KINDS; i++)
        np_json_add_known(seconds, spent[i], acquisition->spent_s[i]);
    if (acquisition->placed != NULL)
        cJSON_AddItemToObject(outcome, "placement", np_placed_job_to_json(acquisition->placed));
    return outcome;
}
