/* Sends the statements of threads that ask at the same time in one exchange, on one
 * connection. A round trip and a commit cost more than a small statement does, so a busy server
 * then pays for them once a batch. A lone thread waits for nobody. */
#pragma once

#include "sql/backend.h"

typedef struct np_batches np_batches;

np_batches *np_batches_new(void);
void np_batches_free(np_batches *batches);

/* Sets one np_rows for each statement, from an exchange that began after this call did. Equal
 * statements that only read run once. False, with no rows, if any statement of the batch failed;
 * its writes may then have been committed only if the connection was lost. */
bool np_batch_run(np_store *store, bool writes, const np_statement *statements, size_t count,
                  np_rows **rows);
