// Adding a long run of squares to a sum in one step, with the bits of adding them one by one.
//
// While a sum stays between two powers of two, its binade, each term raises it by a whole number of
// its last place. That number depends on the sum only where rounding ties, and then only on whether
// the sum is even. After a tie every sum is. See docs/exactness.md.
//
// For each STEP terms of a list, and for its end, a table has two numbers for each binade: how far
// a sum that starts even has risen before, and the next step with a tie. That is stored times 4,
// plus 1 more than what a sum of the other parity gains there.
//   STEP, BINADES

#define BINADES_BELOW 8  // Of the list's total. Any lower, and the rises would overflow.
#define BINADE_SIZE ((long)1 << 52)
#define NO_TIE ((long)INT_MAX << 2)

ALWAYS_INLINE long lowest_binade(double total) {
    return max((as_long(total) >> 52) - BINADES_BELOW, (long)0);
}

ALWAYS_INLINE long rise_between(global const long* table, long bits, long from, long to) {
    const long start = table[2 * BINADES * from], tie = table[2 * BINADES * from + BINADES];
    const long differs = (bits ^ start) & (tie >> 2 < to);
    return table[2 * BINADES * to] - start + differs * ((tie & 3) - 1);
}

ALWAYS_INLINE double add_squares(double sum, global const double* list, int from, int to) {
    IN_ORDER for (; from < to; from++) sum += list[from] * list[from];
    return sum;
}

// The same for up to STEP terms. A CPU adds zeros for the rest, since it can't foresee how many.
ALWAYS_INLINE double add_few_squares(double sum, global const double* list, int from, int to) {
#if GROUP == 1
    UNROLLED(part, STEP / 8) {
        const double8 values = vload8(part, list + from);
        const long8 places = (long8)(0, 1, 2, 3, 4, 5, 6, 7) + 8 * part;
        const double8 t = places < to - from ? values * values : (double8)0;
        sum = sum + t.s0 + t.s1 + t.s2 + t.s3 + t.s4 + t.s5 + t.s6 + t.s7;
    }
    return sum;
#else
    return add_squares(sum, list, from, to);
#endif
}

// The same as `add_squares`, given the list's table and the total of its squares.
ALWAYS_INLINE double leap_over_squares(double sum, global const double* list, int from, int to,
                                       global const long* table, double total) {
    const int last = to / STEP;
    int step = CEIL_DIV(from, STEP);
    sum = add_few_squares(sum, list, from, min(step * STEP, to));
    for (; step < last; step++) {
        const long bits = as_long(sum), binade = (bits >> 52) - lowest_binade(total);
        if (binade >= BINADES) return sum;  // Every term rounds away.
        if (binade >= 0) {
            const long room = BINADE_SIZE - bits % BINADE_SIZE;
            int reached = step, beyond = last + 1;
            for (int tried = last; tried > reached; tried = (reached + beyond) / 2)
                if (rise_between(table + binade, bits, step, tried) < room)
                    reached = tried;
                else
                    beyond = tried;
            sum = as_double(bits + rise_between(table + binade, bits, step, reached));
            if ((step = reached) == last) break;
        }
        sum = add_few_squares(sum, list, step * STEP, (step + 1) * STEP);
    }
    return add_few_squares(sum, list, step * STEP, to);
}

// An item fills the tables of AT_ONCE binades.
#if GROUP == 1
#define AT_ONCE 8
typedef long8 longs;
typedef double8 doubles;
#define OWN_BINADES (long8)(0, 1, 2, 3, 4, 5, 6, 7)
#define as_longs as_long8
#define as_doubles as_double8
#define load_longs(from) vload8(0, from)
#define store_longs(numbers, to) vstore8(numbers, 0, to)
#else
#define AT_ONCE 1
typedef long longs;
typedef double doubles;
#define OWN_BINADES 0
#define as_longs as_long
#define as_doubles as_double
#define load_longs(from) (*(from))
#define store_longs(numbers, to) (*(to) = (numbers))
#endif

// `first_steps` says where the table of each centre's lane starts.
kernel void tabulate_leaps(global const uint* bits, global const double* numbers, int lane_words,
                           int first_centre, long n_centres, global const long* first_steps,
                           global long* tables) {
    FOR_EACH(task, n_centres * 8 * (BINADES / AT_ONCE)) {
        const long binade = task % (BINADES / AT_ONCE) * AT_ONCE, own = task / (BINADES / AT_ONCE);
        const Centre centre = CENTRE(first_centre + own / 8);
        const long start = LANE_START(own % 8), count = centre.counts[own % 8];
        const long n_steps = count / STEP;
        if (n_steps == 0) continue;
        global long* table = tables + 2 * BINADES * first_steps[own] + binade;
        const longs exponent =
            lowest_binade(centre.running[start + count - 1]) + binade + OWN_BINADES;
        const longs least = min(exponent, (longs)2046) << 52;
        longs risen = 0;
        for (long step = 0; step < n_steps; step++) {
            doubles even = as_doubles(least), odd = as_doubles(least + 1);
            UNROLLED(i, STEP) {
                const double value = centre.lists[start + step * STEP + i];
                even += value * value;
                odd += value * value;
            }
            // A step that takes half a binade is never leapt over.
            const longs from_even = as_longs(even) - least, from_odd = as_longs(odd) - least - 1;
            const longs rise = (risen & 1) == 0 ? from_even : from_odd;
            const longs gain = from_even + from_odd - 2 * rise;
            store_longs(risen, table + 2 * BINADES * step);
            store_longs(rise < BINADE_SIZE / 2 ? gain : (longs)0,
                        table + 2 * BINADES * step + BINADES);
            risen += rise < BINADE_SIZE / 2 ? rise : (longs)BINADE_SIZE;
        }
        longs tie = NO_TIE;
        store_longs(risen, table + 2 * BINADES * n_steps);
        store_longs(tie, table + 2 * BINADES * n_steps + BINADES);
        for (long step = n_steps - 1; step >= 0; step--) {
            const longs gain = load_longs(table + 2 * BINADES * step + BINADES);
            tie = gain == 0 ? tie : 4 * step + gain + 1;
            store_longs(tie, table + 2 * BINADES * step + BINADES);
        }
    }
}
