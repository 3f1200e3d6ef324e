#pragma once

#include "report/diagnosis.h"
#include "report/faults.h"

extern const char np_page_css[];

/* Appends one HTML document that loads nothing and runs no script. */
void np_page_draw(GString *out, const char *cluster, const np_case *facts,
                  const np_findings *findings, const np_fault_log *faults);
