add_operator(select select.c)
