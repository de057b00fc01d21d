"""The names that the headers of standard C, and the commonest of POSIX and glibc, declare.

Each word of a table is a regular expression. A bare prefix such as `str` would be shorter, but
would take `stride` and `strategy` from the user.
"""

import errno
import re

# <math.h> and <complex.h> have each of these for every float type.
_MATH = """
    c?a?(cos|sin|tan)h? atan2 c(abs|arg|imag|proj|real|exp|log|log10|pow|sqrt) canonicalize cbrt
    ceil conj copysign drem erfc? exp(2|10|m1)? fabs fdim finite floor fma fmod frexp [lt]?gamma
    f(max|min)(mag|imum(_mag)?(_num)?)? u?fromfpx? [gs]etpayload setpayloadsig hypot [il]?logb
    is(finite|inf|nan) [jy][01n] ldexp log(10|1p|2)? l{0,2}(rint|round) modf nan nearbyint
    next(after|down|toward|up) pow remainder remquo roundeven scalb(l?n)? signbit significand
    sincos sqrt totalorder(mag)? trunc (d|f|f32x?|f64x?)(add|div|fma|mul|sqrt|sub)
    (a?(cos|sin|tan)|atan2)pi exp(2|10)m1 log(2|10)?p1
"""
_WIDTHS = "(f|l|f(16|32|64|128)x?)?"
_BY_HEADER = {
    "assert": "assert(_perror)?",
    "ctype": """
        isw?(alnum|alpha|ascii|blank|cntrl|ctype|x?digit|graph|lower|print|punct|space|upper)(_l)?
        (tow?(ascii|lower|upper)|(to)?wctrans|wctype)(_l)?
    """,
    "errno": "program_invocation(_short)?_name",
    "fcntl": """
        (creat|fcntl|open(at)?|(posix_)?fallocate|posix_fadvise)(64)? (name_to|open_by)_handle_at
        readahead (vm)?splice st_[acm]time sync_file_range tee
    """,
    "fenv": """
        fe(clear|disable|enable|hold|raise)except fe[gs]et(env|except(flag)?|mode|round)
        fetestexcept(flag)? feupdateenv
    """,
    "locale": "(dup|free|new|set|use)locale localeconv",
    "math": f"""
        fpclassify is(canonical|eqsig|(greater|less)(equal)?|lessgreater|(sub)?normal|signaling)
        is(unordered|zero) lgamma{_WIDTHS}_r math_errhandling signgam
    """,
    "pthread": r"pthread(_\w+)? sched_(yield|[gs]et\w+)",
    "setjmp": "(sig)?(jmp_buf|longjmp|setjmp)",
    "signal": """
        kill(pg)? tgkill raise (g|p|s|sysv_)?signal psiginfo sa_(handler|sigaction)
        si_(addr(_lsb)?|arch|band|call_addr|fd|int|lower|overrun|[pu]id|pkey|ptr|status|[su]time)
        si_(syscall|timerid|upper|value) sigev_notify_(attributes|function)
        sig(add|and|del|empty|fill|isempty|or)?set sig(get|proc|set)?mask sig(alt)?stack
        sig(action|block|hold|ignore|interrupt|ismember|pause|pending|queue|relse|return|suspend)
        sig(timed)?wait(info)? sig(abbrev|descr)_np
    """,
    "stdarg": "va_(arg|copy|end|list|start)",
    # `atomic`, `cnd`, `mtx` and `thrd` are here for the sake of NAME_init and NAME_error.
    "stdatomic": r"""
        atomic atomic_(bool|[su]?char|u?(int|l?long|short)|init|is_lock_free|(signal|thread)_fence)
        atomic_(compare_exchange|exchange|fetch|flag|load|store)(_\w+)? kill_dependency
        memory_order(_\w+)?
    """,
    "stddef": "offsetof unreachable",
    "stdio": """
        (obstack_)?v?(as|d|f|fw|s|sn|sw|w)?printf v?[fs]?w?scanf c(term|user)id
        (clearerr|f(eof|error|flush|ileno|read|write)|f?(get|put)w?[cs]|(get|put)w?char)(_unlocked)?
        f(re|d|mem)?open(64)? fopencookie [fp]close fcloseall f[gs]etpos(64)? f(seek|tell)(o|o64)?
        f(try|un)?lockfile fwide get(delim|line|w) open_w?memstream perror popen putw remove
        rename(at2?)? rewind set(buf|buffer|linebuf|vbuf) tempnam tmpfile(64)? tmpnam(_r)? ungetw?c
    """,
    "stdlib": f"""
        a64l l64a abort (l|ll|imax)?(abs|div) (aligned_|c|m|re|v)alloc alloca reallocarray free
        arc4random(_buf|_uniform)? (at|at_quick_|on_|quick_)?exit ato(f|i|ll?) bsearch qsort(_r)?
        [bl]e(16|32|64)toh hto[bl]e(16|32|64) canonicalize_file_name realpath rpmatch system
        (clear|get|put|secure_get|set|unset)env q?[efg]cvt(_r)? fd_(mask|set) p?select
        ([dejlmns]rand48|lcong48|seed48|s?rand(om)?|(init|set)state|ptsname)(_r)? getloadavg
        getsubopt (get|grant|unlock)pt mk(d|o?s)?temps?(64)? posix_(memalign|openpt)
        strfrom(d|{_WIDTHS}) (str|wcs)to(d|ld|u?(ll?|q)|[iu]max|f((32|64|128)x?)?)(_l)?
        u_(char|int|long|short) u(int|long|short)
    """,
    "string": """
        basename b(cmp|copy|zero) explicit_bzero ffsl{0,2} r?index (st|wc)pn?cpy strl(cat|cpy)
        w?mem(c?cpy|r?chr|cmp|frob|mem|move|pcpy|set) rawmemchr strerror(_[lr]|(desc|name)_np)?
        (str|wcs)(n?(casecmp|cat|cmp|cpy|dupa?|len)|r?chr|chrnul|coll|c?spn|pbrk|str|xfrm)(_l)?
        (str|wcs)tok(_r)? str(casestr|fry|sep|signal|verscmp)
    """,
    "threads": r"call_once once_flag (cnd|mtx|thrd)(_\w+)? tss_(create|delete|[gs]et)",
    "time": """
        (asc|c|gm|local)time(_r)? (diff|mk)?time (str[fp]|wcsf)time(_l)? clock daylight dysize
        clock_(adjtime|getcpuclockid|getres|[gs]ettime|nanosleep) getdate(_err|_r)? nanosleep
        time(gm|local|zone) timer_(create|delete|getoverrun|[gs]ettime) timespec_get(res)?
        tz(name|set)
    """,
    "unistd": """
        (e|euid)?access faccessat acct u?alarm s?brk f?ch(dir|own) fchownat lchown chroot
        close(_range|from)? confstr copy_file_range crypt daemon dup[23]? (end|[gs]et)usershell
        environ exec[lv]p?e? execveat fexecve v?fork f?pathconf sysconf (f|fdata)?sync syncfs
        f?truncate(64)? get_current_dir_name getc?wd [gs]et(domainname|host(id|name)|login)
        [gs]et(e|re|res)?[gu]id [gs]et(pgid|pgrp|sid) get(dtablesize|entropy|groups|login_r|opt)
        get(pagesize|pass|p?pid|tid) group_member isatty (read|sym|un)?link(at)? (lockf|lseek)(64)?
        nice opt(arg|err|ind|opt) pause pipe2? p?(read|write)(64)? profil revoke rmdir u?sleep swab
        syscall tc[gs]etpgrp ttyname(_r)? ttyslot vhangup
    """,
    "wchar": """
        btowc wctob c(8|16|32)rtomb mbrtoc(8|16|32) mbr?(len|towc) mbsinit mbs(n?r)?towcs wcr?tomb
        wcs(n?r)?tombs wcswcs wcs?width
    """,
    "others": "main poll stat std wait",
}
_MACROS = r"""
    (ADJ|AT|ATOMIC|BUS|CLD|CLOCKS?|DN|FALLOC|FD|FE|FPE|ILL|LC|LDBL|LOCK|MATH|MOD|NL|POLL|POSIX)_\w+
    (PTHREAD|REG|RENAME|RW[FH]|SA|SEGV|SI|SIG|SIGEV|SPLICE|SS|STA|TRAP|UTIME|[FLOS])_[A-Z0-9_]+
    (U?(INT|CHAR|SHRT|L?LONG)[A-Z0-9_]*|BOOL|PTRDIFF|SCHAR|SIZE|WCHAR|WINT)_(C|WIDTH|BIT) [RWX]_OK
    (BIG|LITTLE|PDP)_ENDIAN BYTE_ORDER (CMPLX|SNAN|HUGE_VAL_?)([FL]\d*X?)? DECIMAL_DIG MAXFLOAT
    (PRI|SCN)[diouxX](LEAST|FAST)?(\d+|MAX|PTR) STD(ERR|IN|OUT)_FILENO TIME_UTC NSIG NZERO WEOF
    SIG(ABRT|ALRM|BUS|CH?LD|CONT|FPE|HUP|ILL|INT|IOT?|KILL|PIPE|POLL|PROF|PWR|QUIT|RTM(AX|IN))
    SIG(SEGV|STKFLT|STKSZ|STOP|SYS|TERM|TRAP|TSTP|TTIN|TTOU|URG|USR[12]|VTALRM|WINCH|XCPU|XFSZ)
    W(IF)?(CONTINUED|EXITED|SIGNALED|STOPPED) W(EXITSTATUS|NOHANG|NOWAIT|(STOP|TERM)SIG|UNTRACED)
    [LP]_(ctermid|cuserid|tmpdir|tmpnam) M_[A-Z0-9_]+[fl]\d*x? EHWPOISON ONCE_FLAG_INIT
    F(APPEND|ASYNC|FSYNC|NDELAY|NONBLOCK) MAX_(CANON|HANDLE_SZ|INPUT) MINSIGSTKSZ N(FDBITS|GREG)
    (CLOSE|SYNC_FILE)_RANGE_\w+ NR_OPEN PIPE_BUF TEMP_FAILURE_RETRY TIMER_ABSTIME WORD_BIT
    TSS_DTOR_ITERATIONS
"""
_DECLARED = "|".join(
    [
        f"({'|'.join(_MATH.split())}){_WIDTHS}",
        *" ".join([*_BY_HEADER.values(), _MACROS]).split(),
        *(name for name in dir(errno) if name.startswith("E")),
    ]
)


def declares(name: str) -> bool:
    """Whether a function by this name would clash with the C library's, or replace it."""
    return bool(re.fullmatch(_DECLARED, name))
