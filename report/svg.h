/* Drawing into SVG and HTML text. */
#pragma once

#include "matrix/snapshot.h"

#define NP_INK "#1c2430"
#define NP_FAINT_INK "#5b6675"
#define NP_RULE "#d5dae1"
#define NP_ALERT "#d55e00"

/* A report has each picture twice, so that its text can be read both on paper and on a phone. */
enum { NP_WIDE = 760, NP_NARROW = 360 };

/* printf, with every argument escaped, so that users' text stays text. */
void np_markup(GString *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The result can stand alone as a file, or inside HTML. `title` is for screen readers. */
void np_svg_open(GString *out, double width, double height, const char *title);
void np_svg_close(GString *out);

/* `tip` shows on hover, and may be NULL. */
void np_svg_box(GString *out, double x, double y, double width, double height, const char *fill,
                const char *tip);
void np_svg_line(GString *out, double x1, double y1, double x2, double y2, const char *colour);

/* `anchor` is "start", "middle" or "end". `y` is the middle of the line. */
void np_svg_text(GString *out, double x, double y, const char *anchor, const char *text);

/* About how many pixels it takes. */
double np_svg_width(const char *text);

/* Cuts text in the middle to fit a width. Free with g_free. */
char *np_svg_fit(const char *text, double width);

/* The whole words that all of a snapshot's names start and end with, in bytes. */
typedef struct {
    size_t head, tail;
} np_shared_ends;

np_shared_ends np_svg_shared_ends(const np_snapshot *snapshot);

/* As np_svg_fit, but a name that is too long first loses what every name has. */
char *np_svg_fit_name(const char *name, np_shared_ends shared, double width);

/* Colours that colour-blind readers can tell apart (Okabe and Ito's). They repeat after seven. */
const char *np_svg_colour(size_t index);
