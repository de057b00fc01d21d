/* The memory of one argument. */
struct barejax_span {
    const void *start;
    size_t bytes;
};

/* Whether a span is null though not empty, or one of those from `written` on overlaps another. */
static bool barejax_clash(const struct barejax_span *spans, int written, int count) {
    for (int i = 0; i < count; i++) {
        if (!spans[i].bytes) continue;
        if (!spans[i].start) return true;
        for (int j = 0; j < (i < written ? 0 : i); j++) {
            const uintptr_t a = (uintptr_t)spans[i].start, b = (uintptr_t)spans[j].start;
            if (spans[j].bytes && (a - b < spans[j].bytes || b - a < spans[i].bytes)) return true;
        }
    }
    return false;
}
