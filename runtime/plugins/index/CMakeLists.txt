add_operator(index index.c)
