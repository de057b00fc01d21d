/* Memory whose size depends on the data. Each store has one block of what is left of the workspace. */
struct barejax_store {
    size_t start, room;
};

struct barejax_heap {
    unsigned char *memory;
    size_t size;
    struct barejax_store *stores;
    int count;
};

/* Moves a store into the first gap that holds `room` bytes. Its old block counts as free. */
static bool barejax_move(struct barejax_heap *heap, int number, size_t room, bool keep) {
    struct barejax_store *store = &heap->stores[number];
    size_t start = 0;
    for (int k = 0; room <= heap->size - start; k++) {
        const struct barejax_store *other = &heap->stores[k];
        if (k == heap->count) {
            if (keep) memmove(heap->memory + start, heap->memory + store->start, store->room);
            store->start = start;
            store->room = room;
            return true;
        }
        if (k != number && other->start < start + room && start < other->start + other->room) {
            start = other->start + other->room;
            k = -1;
        }
    }
    return false;
}

/* NULL if there is no room. A store at least doubles, so that appending has a constant cost. */
static inline unsigned char *barejax_reserve(struct barejax_heap *heap, int number, int64_t bytes,
                                             bool keep) {
    const struct barejax_store *store = &heap->stores[number];
    if ((uint64_t)bytes > store->room) {
        size_t room = ((size_t)bytes + 7) / 8 * 8;
        if ((uint64_t)bytes > heap->size) return NULL;
        if (!barejax_move(heap, number, room > 2 * store->room ? room : 2 * store->room, keep))
            return NULL;
    }
    return heap->memory + store->start;
}
