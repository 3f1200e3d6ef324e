#include "cli/listing.h"

#include "base/hostlist.h"
#include "base/text.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

char *np_listing_hosts(const cJSON *names, size_t width)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    const cJSON *name = NULL;
    cJSON_ArrayForEach (name, names)
        g_ptr_array_add(sorted, name->valuestring);
    g_ptr_array_sort(sorted, np_text_order_natural);
    g_autofree char *list = np_hostlist_compress((const char *const *)sorted->pdata, sorted->len);
    if (strlen(list) <= width)
        return g_steal_pointer(&list);
    list[width] = '\0';
    if (strrchr(list, ',') != NULL)
        *strrchr(list, ',') = '\0';
    return g_strconcat(list, ",...", NULL);
}

void np_listing_print(const char *title, const cJSON *items, size_t most)
{
    size_t count = 0;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, items) {
        if (count == 0)
            printf("\n%s\n", title);
        if (count++ < most)
            np_print_plain("  %s\n",
                           cJSON_IsString(item) ? item->valuestring : np_json_text(item, "text"));
    }
    if (count > most)
        printf("  and %zu more; --format json lists them\n", count - most);
}

static char *cell_text(const cJSON *value)
{
    if (value == NULL || (value->child == NULL && (cJSON_IsArray(value) || cJSON_IsObject(value))))
        return g_strdup("-");
    if (cJSON_IsString(value))
        return g_strdelimit(g_strdup(value->valuestring), "\n", ' ');
    if (cJSON_IsNumber(value) && value->valuedouble != floor(value->valuedouble))
        return g_strdup_printf("%.4g", value->valuedouble);
    if (!cJSON_IsArray(value))
        return np_json_print(value, false);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const cJSON *item = value->child; item != NULL && cJSON_IsString(item); item = item->next)
        g_ptr_array_add(names, item->valuestring);
    return np_hostlist_compress((const char *const *)names->pdata, names->len);
}

void np_listing_table(const cJSON *items, const char *columns)
{
    g_auto(GStrv) names = g_strsplit(columns, " ", -1);
    guint count = MAX(g_strv_length(names), 1);
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    for (char **name = names; *name != NULL; name++)
        g_ptr_array_add(cells, g_ascii_strup(*name, -1));
    for (const cJSON *item = items->child; item != NULL; item = item->next)
        for (char **name = names; *name != NULL; name++)
            g_ptr_array_add(cells, cell_text(np_json_get(item, *name)));
    g_autofree long *widths = g_new0(long, count);
    for (guint i = 0; i < cells->len; i++)
        widths[i % count] = MAX(widths[i % count], g_utf8_strlen(cells->pdata[i], -1));
    for (guint i = 0; i < cells->len; i++) {
        const char *cell = cells->pdata[i];
        if ((i + 1) % count == 0)
            np_print_plain("%s\n", cell);
        else
            np_print_plain("%s%*s  ", cell, (int)(widths[i % count] - g_utf8_strlen(cell, -1)), "");
    }
}

void np_print_plain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (char *at = text; *at != '\0'; at++)
        if (g_ascii_iscntrl(*at) && *at != '\n')
            *at = '?';
    fputs(text, stdout);
}
