// `snug plan --html`: one page that needs nothing else. The files of web/ are its markup, style and
// code, and the plan goes into it as JSON.
#ifndef CLI_REPORT_PAGE_PAGE_H
#define CLI_REPORT_PAGE_PAGE_H

#include "compiler/session.h"
#include "io/json.h"

typedef struct Page Page;

// Reads the profiles, checks that the page can be written, and makes the session's pipeline show
// it each pass. The model has been loaded.
Page *page_begin(Session *session, const char *path, Strings profiles);

// Adds the members that `plan --json` prints to the open object.
typedef void SummaryWriter(SnugJson *json, PipelineResult result);

// Writes the page, whole or not at all.
void page_finish(Page *page, PipelineResult result, SummaryWriter *write_summary);

#endif
