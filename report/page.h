#pragma once

#include "report/diagnosis.h"
#include "report/faults.h"

extern const char np_page_css[];

/* Appends all that comes before the content of such a document. */
void np_page_open(GString *out, const char *title);

/* Appends one HTML document that loads nothing and runs no script. */
void np_page_draw(GString *out, const char *cluster, const np_case *facts,
                  const np_findings *findings, const np_fault_log *faults);
