/* Times a codec on a sample of the user's data, for `dartio calibrate`. */
#pragma once

/* Encodes the sample block by block on this thread, as one of a server's workers would, and prints
 * the bytes in, the bytes that would cross the uplink, and the nanoseconds. */
int encoding_measure(const char *operator_text, const char *sample_path);
