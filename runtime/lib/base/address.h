/* A host's name or "HOST:PORT", as text that can be passed by value. */
#pragma once

enum {
    DIO_ADDRESS_BYTES = 272
};

struct dio_address {
    char text[DIO_ADDRESS_BYTES];
};
