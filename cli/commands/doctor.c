#include "ops/probe/doctor.h"
#include "cli/api.h"
#include "cli/listing.h"
#include <stdio.h>

static void print_check(const cJSON *check)
{
    enum { INDENT = 27 };
    g_auto(GStrv) lines = g_strsplit(np_json_text(check, "detail"), "\n", -1);
    printf("%-8s %-18s", np_json_text(check, "verdict"), np_json_text(check, "check"));
    for (char **line = lines; *line != NULL; line++)
        np_print_plain("%*s%s\n", line == lines ? 0 : INDENT, "", *line);
    if (np_json_text(check, "mend") != NULL)
        printf("%*s-> %s\n", INDENT, "", np_json_text(check, "mend"));
}

static np_status ask_server(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) clusters = NULL;
    return np_call_json(call, (np_ask){"cluster list"}, &clusters, err);
}

static np_status run(const np_call *call, np_error *err)
{
    g_autoptr(cJSON) result = NULL;
    np_error answer = {0};
    bool remote = np_call_server(call) != NULL;
    if (remote)
        answer.status = ask_server(call, &answer);
    NP_TRY(np_op_doctor(np_options_text(call->options, "db"), remote ? &answer : NULL,
                        call->options, call->progress, &result, err));
    if (np_call_wants_json(call))
        np_print_json(result);
    else
        for (const cJSON *check = np_json_get(result, "checks")->child; check; check = check->next)
            print_check(check);
    double faults = np_json_number(result, "faults", 0);
    return faults > 0 ? np_error_set(err, NP_EFAILED, "%.0f of the checks found a fault", faults)
                      : NP_OK;
}

const np_command np_command_doctor = {
    .name = "doctor",
    .summary = "check the database, ssh, ports, interfaces, GPUs and cloud credentials",
    .example = "netplace doctor --hosts 'gpu[01-16]'",
    .common = "hosts provider",
    .groups = (const np_option_group *const[]){NP_DOCTOR_GROUPS, &np_text_or_json_options, NULL},
    .winds_down = true,
    .run = run,
};
