/* What options take: quantities, dates, shapes and retention rules. */
#include "base/dates.h"
#include "base/units.h"
#include "matrix/history/retention.h"
#include "placer/torus/layout.h"
#include "tests/fuzz/fuzz.h"
#include <math.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = fuzz_text(data, size);
    np_error err;
    double value = 0;
    for (np_dimension dimension = NP_BYTES; dimension <= NP_DURATION; dimension++)
        if (fuzz_took(np_quantity_parse(text, dimension, &value, &err), &err))
            g_assert_true(isfinite(value) && value >= 0 &&
                          np_quantity(value, dimension).text[0] != '\0');
    int64_t date = 0;
    if (fuzz_took(np_date_parse(text, &date, &err), &err))
        np_date(date);
    uint32_t shape[3];
    fuzz_took(np_torus_shape_parse(text, shape, &err), &err);
    np_retention rule;
    if (fuzz_took(np_retention_parse(text, &rule, &err), &err))
        g_assert_true(np_retention_keeps(&rule, 0, 0, INT64_MIN));
    return 0;
}
