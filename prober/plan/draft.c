#include "prober/plan/draft.h"

#include "prober/plan/watch.h"
#include <math.h>

#define RETEST_SECONDS 0.08

static void watch_clear(void *element)
{
    g_array_unref(((np_watch *)element)->pingers);
}

np_draft *np_draft_new(np_survey *survey, np_round_kind kind)
{
    np_draft *draft = g_new(np_draft, 1);
    *draft = (np_draft){
        .survey = survey,
        .tree = survey->found.tree,
        .kind = kind,
        .flows = g_array_new(false, false, sizeof(np_probe_flow)),
        .offered = g_array_new(false, false, sizeof(double)),
        .pings = g_array_new(false, false, sizeof(np_probe_ping)),
        .watches = g_array_new(false, false, sizeof(np_watch)),
        .taken = g_new0(double, np_tree_lane_count(survey->found.tree)),
    };
    g_array_set_clear_func(draft->watches, watch_clear);
    return draft;
}

void np_draft_free(np_draft *draft)
{
    if (draft == NULL)
        return;
    g_array_unref(draft->flows);
    g_array_unref(draft->offered);
    g_array_unref(draft->pings);
    g_array_unref(draft->watches);
    g_free(draft->taken);
    g_free(draft);
}

static uint32_t path_of(const np_draft *draft, uint32_t from, uint32_t to, uint32_t *lanes)
{
    return np_same_host(draft->survey, from, to)
               ? 0
               : np_fabric_path(draft->tree->fabric, from, to, lanes);
}

double np_draft_lone_gbit(const np_draft *draft, uint32_t from, uint32_t to)
{
    uint32_t lanes[NP_MAX_PATH];
    double gbit = INFINITY;
    for (uint32_t k = path_of(draft, from, to, lanes); k-- > 0;)
        gbit = fmin(gbit, np_survey_capacity(draft->survey, lanes[k]));
    return gbit;
}

double np_draft_room(const np_draft *draft, uint32_t from, uint32_t to, uint32_t except)
{
    uint32_t lanes[NP_MAX_PATH];
    uint32_t count = path_of(draft, from, to, lanes);
    double room = count > 0 ? INFINITY : 0;
    for (uint32_t k = 0; k < count; k++)
        if (lanes[k] != except)
            room = fmin(room, np_survey_capacity(draft->survey, lanes[k]) - draft->taken[lanes[k]]);
    return fmax(room, 0);
}

double np_draft_room_below(const np_draft *draft, uint32_t port, uint32_t unit, np_direction way)
{
    double room = INFINITY;
    for (uint32_t link = port;;) {
        uint32_t lane = 2 * link + way;
        room = fmin(room, np_survey_capacity(draft->survey, lane) - draft->taken[lane]);
        if (link == unit)
            return room;
        link = draft->tree->port_count + np_fabric_link(draft->tree->fabric, link)->parent;
    }
}

bool np_draft_is_clear(const np_draft *draft, uint32_t from, uint32_t to)
{
    if (draft->taken[2 * from + NP_UP] > 0 || draft->taken[2 * to + NP_DOWN] > 0)
        return false;
    uint32_t lanes[NP_MAX_PATH];
    uint32_t count = path_of(draft, from, to, lanes);
    double gbit = np_draft_room(draft, from, to, NP_NONE);
    for (uint32_t k = 0; k < count; k++) {
        double back = draft->taken[lanes[k] ^ 1];
        if (draft->taken[lanes[k]] > 0 ||
            (back > 0 &&
             (lanes[k] / 2 < draft->tree->port_count ||
              NP_ROOM_FOR_ACKS * gbit > np_survey_capacity(draft->survey, lanes[k]) ||
              NP_ROOM_FOR_ACKS * back > np_survey_capacity(draft->survey, lanes[k] ^ 1))))
            return false;
    }
    return count > 0;
}

bool np_draft_affords(const np_draft *draft, double gbit)
{
    return draft->flows->len == 0 || draft->gbit + gbit <= draft->survey->budget.gbit;
}

static void take(np_draft *draft, np_port_pair pair, double gbit)
{
    uint32_t lanes[NP_MAX_PATH];
    for (uint32_t k = path_of(draft, pair.from, pair.to, lanes); k-- > 0;) {
        double *taken = &draft->taken[lanes[k]];
        *taken = *taken + gbit > 1e-9 * fabs(gbit) ? *taken + gbit : 0;
    }
    draft->gbit += gbit;
}

void np_draft_add(np_draft *draft, uint32_t from, uint32_t to, double offered_gbit)
{
    np_probe_flow flow = {.route = np_route_between(draft->survey, from, to),
                          .streams = draft->kind == NP_ROUND_SINGLE};
    g_array_append_val(draft->flows, flow);
    g_array_append_val(draft->offered, offered_gbit);
    take(draft, (np_port_pair){from, to}, offered_gbit);
}

void np_draft_undo(np_draft *draft, uint32_t first_flow)
{
    for (uint32_t i = first_flow; i < draft->flows->len; i++)
        take(draft, np_ports_of(draft->survey, g_array_index(draft->flows, np_probe_flow, i).route),
             -g_array_index(draft->offered, double, i));
    g_array_set_size(draft->flows, first_flow);
    g_array_set_size(draft->offered, first_flow);
}

static np_logged_round to_log(const np_draft *draft)
{
    np_survey *survey = draft->survey;
    np_logged_round round = {draft->kind, false, draft->flows->len,
                             g_new0(np_logged_flow, draft->flows->len)};
    for (uint32_t i = 0; i < round.count; i++) {
        const np_probe_flow *flow = &g_array_index(draft->flows, np_probe_flow, i);
        np_port_pair pair = np_ports_of(survey, flow->route);
        bool worked = flow->gbit > 0;
        round.flows[i] = (np_logged_flow){pair.from,
                                          pair.to,
                                          worked ? (float)flow->gbit : NAN,
                                          worked ? (float)flow->spread : 0,
                                          worked ? (float)flow->retransmits : NAN,
                                          flow->flags};
    }
    np_findings_raise_top(&survey->found, &round);
    round.crowded = np_budget_update(&survey->budget, &round, survey->found.top_gbit);
    return round;
}

np_status np_draft_run(np_draft *draft, np_error *err)
{
    np_survey *survey = draft->survey;
    if (draft->flows->len == 0 || np_survey_must_stop(survey))
        return NP_OK;
    np_round round = {(np_probe_flow *)draft->flows->data,
                      draft->flows->len,
                      (np_probe_ping *)draft->pings->data,
                      draft->pings->len,
                      draft->retests ? RETEST_SECONDS : draft->seconds,
                      draft->seconds};
    NP_TRY(survey->engine->ops->run(survey->engine, &round, err));
    if (np_progress_cancelled(survey->progress))
        return NP_OK;
    np_logged_round logged = to_log(draft);
    g_array_append_val(survey->found.log, logged);
    NP_TRY(np_roll_call_failures(survey, &logged, err));
    np_watch_read(draft, &logged);
    if (!draft->keeps_fit || survey->sketch.edited)
        np_survey_refit(survey);
    const np_survey_settings *settings = &survey->settings;
    return settings->after_round != NULL ? settings->after_round(settings->self, err) : NP_OK;
}
