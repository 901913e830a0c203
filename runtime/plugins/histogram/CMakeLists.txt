add_operator(histogram histogram.c)
