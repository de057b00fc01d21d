/* What main.c needs of a board. The board's `reset` calls `main`, and reports its status. */
void board_write(const char *text);
int main(void);

/* These come from the linker script. */
extern char data_load[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

static inline void prepare_memory(void) {
    for (char *from = data_load, *to = data_start; to < data_end;) *to++ = *from++;
    for (char *to = bss_start; to < bss_end;) *to++ = 0;
}
