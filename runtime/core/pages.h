// Memory as the operating system sees it: which pages exist, and which are resident.
#ifndef SNUG_CORE_PAGES_H
#define SNUG_CORE_PAGES_H

#include <stdbool.h>
#include <stdint.h>

// MADV_POPULATE_READ and MADV_POPULATE_WRITE, which older headers lack. Linux has had them since
// 5.14, and before that each page must be touched.
enum { SNUG_POPULATE_READ = 22, SNUG_POPULATE_WRITE = 23 };

// The most that this process could make resident now, or INT64_MAX if that is unknown. The system
// grants more than it has and kills the process that touches it, so ask first.
int64_t snug_pages_available(void);

// At least one byte, or null. The pages are zeroed, and huge where they can be.
void *snug_pages_reserve(int64_t bytes);
void snug_pages_release(void *pages, int64_t bytes);

// Makes reserved pages resident, if the system has them.
bool snug_pages_populate(char *pages, int64_t bytes);

// Makes read-only data resident, in huge pages where it can be.
void snug_pages_load(const char *data, int64_t bytes);

// Whether the data is a read-only view of a file, from which dropped pages come back.
bool snug_pages_are_linked(const char *data, int64_t bytes);

// The same, and gives that file's path, in at most `capacity` bytes. Otherwise it is empty.
bool snug_pages_file(const char *data, int64_t bytes, char *path, int capacity);

// Takes the whole pages within linked data out of resident memory.
void snug_pages_drop(const char *data, int64_t bytes);

// Copies from `offset` bytes into the data, and leaves none of its first `linked_bytes` resident.
void snug_pages_copy(char *to, const char *data, int64_t offset, int64_t bytes,
                     int64_t linked_bytes);

#endif
