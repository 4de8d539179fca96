{p_all: all, p_group: all, p_host: all, p_play: all}
