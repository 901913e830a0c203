add_operator(shuffle shuffle.c)
