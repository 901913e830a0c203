#pragma once

#include <stdio.h>

/* Writes `length` bytes as a JSON string. One that is not UTF-8 is escaped as Python's os.fsdecode
 * has it. */
void dio_json_write_bytes(FILE *file, const char *bytes, size_t length);
void dio_json_write_text(FILE *file, const char *text);
