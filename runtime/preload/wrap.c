#include "preload/wrap.h"

#include <dlfcn.h>

/* The linker marks the ends of the section that REAL fills. */
extern struct symbol first_symbol[] __asm__("__start_real_symbols");
extern struct symbol symbols_end[] __asm__("__stop_real_symbols");

void *find_symbol(struct symbol *symbol)
{
    void *address = dlsym(RTLD_NEXT, symbol->name);
    symbol->address = address;
    return address;
}

void find_all_symbols(void)
{
    for (struct symbol *symbol = first_symbol; symbol < symbols_end; symbol++)
        find_symbol(symbol);
    dlerror(); /* an older libc lacks some, which its programs then do not call */
}
