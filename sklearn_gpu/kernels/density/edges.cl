// Edges of mutual reachability, in a total order: by weight, then key, then the lower end and the
// higher. Weights and keys are the bits of doubles, which aren't negative and so order as integers.
//   DISTANCE_OF_KEY  an expression of `key`

#define NO_WEIGHT LONG_MAX

typedef struct {
    long weight, key, ends;
} Edge;

// What a row knows of its edges to other components.
typedef struct {
    Edge best;   // The lightest that it has seen.
    Edge floor;  // Any that is lighter than this is in its list of nearest rows.
    long cap;    // The greatest weight that it looks for.
} Record;

// What follows all edges of that weight.
ALWAYS_INLINE Edge edge_past(long weight) {
    const Edge edge = {weight, LONG_MAX, LONG_MAX};
    return edge;
}

ALWAYS_INLINE Edge edge_between(int row, int other, long core, double key, double alpha) {
    const Edge edge = {max(core, as_long((DISTANCE_OF_KEY) / alpha)), as_long(key),
                       (long)min(row, other) << 32 | max(row, other)};
    return edge;
}

ALWAYS_INLINE int lower_end(Edge edge) { return edge.ends >> 32; }
ALWAYS_INLINE int higher_end(Edge edge) { return edge.ends & 0xffffffff; }

ALWAYS_INLINE bool is_lighter(Edge a, Edge b) {
    if (a.weight != b.weight) return a.weight < b.weight;
    return a.key != b.key ? a.key < b.key : a.ends < b.ends;
}

// A search leaves no edge unseen that is lighter than this.
ALWAYS_INLINE Edge edge_to_beat(global const Record* record) {
    return record->best.weight <= record->cap ? record->best : edge_past(record->cap);
}
