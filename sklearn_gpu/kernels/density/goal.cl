// What a source of pairs knows of a goal. Each goal's file defines the type Found, which is what
// one query has found so far, and these steps:
//   start(goal, row)                      What is known before any visit.
//   limit_of(goal, found)                 No greater key matters. It is FINISHED if none does.
//   wants(goal, found, other)             Whether the pair is worth measuring.
//   visit(goal, &found, other, key)       Takes in a wanted pair within the limit.
//   merged(found, found)                  Joins what two items found from one start.
//   finish(goal, found)                   Keeps it.
//   wants_box(goal, found, box, key)      Whether a box may hold a pair, if none has a lesser key.
// No goal wants a row's pair with itself.

#define FINISHED (-1.0)

typedef struct {
    global const int* components;  // Each row's root when the pass began. Negative for none.
    global int* parents;           // The sets as they are now.
    global const long* given;      // A number for each row.
    global long* kept;
    double setting;
    long quota;
} Goal;

// The rows under one of a tree's boxes.
typedef struct {
    int lowest, highest;  // Of their components. With none, `highest` is negative.
    int first_row;
    long given;  // Their sum for `count`, and otherwise the least.
} Box;
