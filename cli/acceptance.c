#include "cli/acceptance.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/listing.h"
#include "report/acceptance.h"
#include <stdio.h>

enum { MOST_FAULTS = 10 };

const np_option_group np_acceptance_output_options = {
    "For the provider",
    (const np_option[]){
        {"output", NP_OPTION_TEXT, "FILE", NULL,
         "also write the evidence for each host and rail, to a file that ends in .html or .csv",
         .local = true},
        {0},
    },
};

static bool ends_in(const char *path, const char *suffix)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);
    return g_str_has_suffix(lower, suffix);
}

np_status np_acceptance_output_check(const np_call *call, np_error *err)
{
    const char *path = np_options_text(call->options, "output");
    if (path == NULL)
        return NP_OK;
    g_autofree char *folder = g_path_get_dirname(path);
    if (!ends_in(path, ".html") && !ends_in(path, ".csv"))
        return np_error_set(err, NP_EINVAL, "--output: the name must end in .html or .csv");
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
        return np_error_set(err, NP_EINVAL, "--output: there is no folder %s", folder);
    return NP_OK;
}

static void print_check(const cJSON *check)
{
    const char *text = np_json_text(check, "text");
    np_print_plain("  %-8s %-11s %s\n", np_json_text(check, "verdict"), np_json_text(check, "name"),
                   text);
    int count = 0;
    const cJSON *fault;
    cJSON_ArrayForEach (fault, np_json_get(check, "faults"))
        if (g_strcmp0(np_json_text(fault, "text"), text) != 0 && count++ < MOST_FAULTS)
            np_print_plain("           - %.400s\n", np_json_text(fault, "text"));
    if (count > MOST_FAULTS)
        printf("           and %d more\n", count - MOST_FAULTS);
}

static void print_text(const cJSON *answer)
{
    g_autofree char *verdict = g_ascii_strup(np_json_text(answer, "verdict") ?: "", -1);
    g_autofree char *promise = np_acceptance_promise(answer);
    np_print_plain("%s. %s\n%s\n\n", verdict, np_json_text(answer, "summary"), promise);
    const cJSON *check;
    cJSON_ArrayForEach (check, np_json_get(answer, "checks"))
        print_check(check);
    np_print_plain("\nTested %.0f hosts of cluster %s over %s in %s: snapshot %.0f.\n",
                   np_json_number(answer, "hosts", 0), np_json_text(answer, "cluster"),
                   np_json_text(answer, "transport"),
                   np_quantity(np_json_number(answer, "seconds", 0), NP_DURATION).text,
                   np_json_number(answer, "snapshot", 0));
    np_listing_print("Repeat offenders", np_json_get(answer, "repeat_offenders"), MOST_FAULTS);
    np_listing_print("Notes", np_json_get(answer, "notes"), MOST_FAULTS);
}

np_status np_print_acceptance(const np_call *call, const cJSON *answer, np_error *err)
{
    if (np_call_wants_json(call))
        np_print_json(answer);
    else
        print_text(answer);
    fflush(stdout);
    const char *path = np_options_text(call->options, "output");
    if (path == NULL)
        return NP_OK;
    g_autoptr(GString) file = g_string_new(NULL);
    (ends_in(path, ".csv") ? np_acceptance_to_csv : np_acceptance_to_html)(answer, file);
    return np_text_write(path, file->str, file->len, err);
}
