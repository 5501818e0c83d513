// A heap of keys and ids, whose root is the last of them. It follows topk_keys.cl.

ALWAYS_INLINE void sift_down(global key_t* keys, global int* ids, int size, int hole, key_t key,
                             int id) {
    for (long child = 2L * hole + 1; child < size; child = 2L * hole + 1) {
        const long sibling = min(child + 1, (long)size - 1);
        child += precedes(keys[child], ids[child], keys[sibling], ids[sibling]);
        if (!precedes(key, id, keys[child], ids[child])) break;
        keys[hole] = keys[child];
        ids[hole] = ids[child];
        hole = child;
    }
    keys[hole] = key;
    ids[hole] = id;
}
