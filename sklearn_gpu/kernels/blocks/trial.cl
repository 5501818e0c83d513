// One product of a tile and a panel, by which a child process tries a form.

TARGETED void store_products(global const int* tile, global const int* panel, int n_words,
                             global int* products) {
    ints dots[TILE][2];
    multiply_tile(tile, n_words, panel, n_words, dots);
    UNROLLED(t, TILE)
        UNROLLED(v, 2) store_lanes(dots[t][v], 2 * t + v, products);
}

kernel void multiply(global const int* tile, global const int* rows, int n_words, global int* panel,
                     global int* products) {
    for (int word = 0; word < n_words; word++)
        for (int lane = 0; lane < PANEL; lane++)
            panel[PLACE_OF_WORD(word) * PANEL + lane] = rows[lane * n_words + word];
    complete_panel(panel, n_words);
    begin_products(n_words);
    store_products(tile, panel, n_words, products);
    end_products();
}
