#include "report/svg.h"

#include <stdarg.h>
#include <string.h>

#define LETTER_WIDTH 6.8
#define WORD_BREAKS "-._"

void np_markup(GString *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    g_string_append(out, text);
}

void np_svg_open(GString *out, double width, double height, const char *title)
{
    np_markup(out,
              "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %.0f %.0f' width='%.0f' "
              "height='%.0f' role='img' aria-label='%s' font-family='system-ui,sans-serif' "
              "font-size='11' fill='" NP_INK
              "'>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
              width, height, width, height, title);
}

void np_svg_close(GString *out)
{
    g_string_append(out, "</svg>\n");
}

void np_svg_box(GString *out, double x, double y, double width, double height, const char *fill,
                const char *tip)
{
    g_string_append_printf(out, "<rect x='%.5g' y='%.5g' width='%.5g' height='%.5g' fill='%s'", x,
                           y, width, height, fill);
    if (tip != NULL)
        np_markup(out, "><title>%s</title></rect>\n", tip);
    else
        g_string_append(out, "/>\n");
}

void np_svg_line(GString *out, double x1, double y1, double x2, double y2, const char *colour)
{
    g_string_append_printf(out, "<path d='M%.5g %.5gL%.5g %.5g' stroke='%s'/>\n", x1, y1, x2, y2,
                           colour);
}

void np_svg_text(GString *out, double x, double y, const char *anchor, const char *text)
{
    np_markup(out, "<text x='%.5g' y='%.5g' text-anchor='%s'>%s</text>\n", x, y + 4, anchor, text);
}

double np_svg_width(const char *text)
{
    return (double)g_utf8_strlen(text, -1) * LETTER_WIDTH;
}

char *np_svg_fit(const char *text, double width)
{
    long room = (long)(width / LETTER_WIDTH);
    long length = g_utf8_strlen(text, -1);
    if (length <= room)
        return g_strdup(text);
    if (room < 5)
        return g_strdup("");
    g_autofree char *head = g_utf8_substring(text, 0, (room - 1) / 2);
    return g_strconcat(head, "…", g_utf8_offset_to_pointer(text, length - room / 2), NULL);
}

np_shared_ends np_svg_shared_ends(const np_snapshot *snapshot)
{
    if (snapshot->hosts->len < 2)
        return (np_shared_ends){0};
    const char *first = np_snapshot_host(snapshot, 0)->name, *end = first + strlen(first);
    np_shared_ends shared = {strlen(first), strlen(first)};
    for (uint32_t host = 1; host < snapshot->hosts->len; host++) {
        const char *name = np_snapshot_host(snapshot, host)->name;
        while (strncmp(name, first, shared.head) != 0)
            shared.head--;
        while (!g_str_has_suffix(name, end - shared.tail))
            shared.tail--;
    }
    while (shared.head > 0 && strchr(WORD_BREAKS, first[shared.head - 1]) == NULL)
        shared.head--;
    shared.tail -= strcspn(end - shared.tail, WORD_BREAKS);
    return shared;
}

char *np_svg_fit_name(const char *name, np_shared_ends shared, double width)
{
    size_t length = strlen(name);
    if (np_svg_width(name) <= width || shared.head + shared.tail >= length)
        return np_svg_fit(name, width);
    g_autofree char *own = g_strdup_printf("%s%.*s%s", shared.head > 0 ? "…" : "",
                                           (int)(length - shared.head - shared.tail),
                                           name + shared.head, shared.tail > 0 ? "…" : "");
    return np_svg_fit(own, width);
}

const char *np_svg_colour(size_t index)
{
    static const char *const colours[] = {"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                          "#56b4e9", "#d55e00", "#000000"};
    return colours[index % G_N_ELEMENTS(colours)];
}
