add_operator(stats stats.c)
