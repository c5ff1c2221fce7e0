// `snug plan --html`: one page that needs nothing else. The files of web/ are its markup, style and
// code, and the plan goes into it as JSON.
#ifndef CLI_REPORT_PAGE_PAGE_H
#define CLI_REPORT_PAGE_PAGE_H

#include <jansson.h>

#include "cli/session.h"

typedef struct Page Page;

// Reads the profiles, checks that the page can be written, and makes the session's pipeline show
// it each pass. The model has been loaded.
Page *page_begin(Session *session);

// Writes the page, whole or not at all. Takes over `summary`, which is what `plan --json` prints.
void page_finish(Page *page, PipelineResult result, json_t *summary);

#endif
