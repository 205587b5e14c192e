#include "codegen/generate/reserved_names.hpp"

#include <string>

namespace onnx2cpp::codegen {
namespace {

// Each list starts and ends with a space.

/// These also come with the suffixes f and l.
constexpr std::string_view math_functions =
    " "
    "acos acosh asin asinh atan atan2 atanh cabs cacos cacosh canonicalize carg casin casinh catan catanh "
    "cbrt ccos ccosh ceil cexp cimag clog clog10 conj copysign cos cosh cpow cproj creal csin csinh csqrt "
    "ctan ctanh drem erf erfc exp exp10 exp2 expm1 fabs fdim finite floor fma fmax fmaximum fmaximum_mag "
    "fmaximum_mag_num fmaximum_num fmaxmag fmin fminimum fminimum_mag fminimum_mag_num fminimum_num fminmag "
    "fmod frexp fromfp fromfpx gamma getpayload hypot ilogb j0 j1 jn ldexp lgamma llogb llrint llround log "
    "log10 log1p log2 logb lrint lround modf nan nearbyint nextafter nextdown nexttoward nextup pow "
    "remainder remquo rint round roundeven scalb scalbln scalbn setpayload setpayloadsig significand sin "
    "sincos sinh sqrt tan tanh tgamma totalorder totalordermag trunc ufromfp ufromfpx y0 y1 yn ";

constexpr std::string_view other_names =
    " "
    "ACCESSPERMS ALLPERMS BUFSIZ DEFFILEMODE Dl_info Dl_serinfo Dl_serpath E2BIG EACCES EADDRINUSE "
    "EADDRNOTAVAIL EADV EAFNOSUPPORT EAGAIN EALREADY EBADE EBADF EBADFD EBADMSG EBADR EBADRQC EBADSLT "
    "EBFONT EBUSY ECANCELED ECHILD ECHRNG ECOMM ECONNABORTED ECONNREFUSED ECONNRESET EDEADLK EDEADLOCK "
    "EDESTADDRREQ EDOM EDOTDOT EDQUOT EEXIST EFAULT EFBIG EHOSTDOWN EHOSTUNREACH EHWPOISON EIDRM EILSEQ "
    "EINPROGRESS EINTR EINVAL EIO EISCONN EISDIR EISNAM EKEYEXPIRED EKEYREJECTED EKEYREVOKED EL2HLT "
    "EL2NSYNC EL3HLT EL3RST ELIBACC ELIBBAD ELIBEXEC ELIBMAX ELIBSCN ELNRNG ELOOP EMEDIUMTYPE EMFILE EMLINK "
    "EMSGSIZE EMULTIHOP ENAMETOOLONG ENAVAIL ENETDOWN ENETRESET ENETUNREACH ENFILE ENOANO ENOBUFS ENOCSI "
    "ENODATA ENODEV ENOENT ENOEXEC ENOKEY ENOLCK ENOLINK ENOMEDIUM ENOMEM ENOMSG ENONET ENOPKG ENOPROTOOPT "
    "ENOSPC ENOSR ENOSTR ENOSYS ENOTBLK ENOTCONN ENOTDIR ENOTEMPTY ENOTNAM ENOTRECOVERABLE ENOTSOCK ENOTSUP "
    "ENOTTY ENOTUNIQ ENXIO EOF EOPNOTSUPP EOVERFLOW EOWNERDEAD EPERM EPFNOSUPPORT EPIPE EPROTO "
    "EPROTONOSUPPORT EPROTOTYPE ERANGE EREMCHG EREMOTE EREMOTEIO ERESTART ERFKILL EROFS ESHUTDOWN "
    "ESOCKTNOSUPPORT ESPIPE ESRCH ESRMNT ESTALE ESTRPIPE ETIME ETIMEDOUT ETOOMANYREFS ETXTBSY EUCLEAN "
    "EUNATCH EUSERS EWOULDBLOCK EXDEV EXFULL EXIT_FAILURE EXIT_SUCCESS FAPPEND FASYNC FFSYNC FILE FNDELAY "
    "FNONBLOCK I INFINITY MAXFLOAT MINSIGSTKSZ M_E M_LN10 M_LN2 M_PI M_SQRT2 NAN NCC NDEBUG NFDBITS NGREG "
    "NSIG NULL NZERO SIGABRT SIGALRM SIGBUS SIGCHLD SIGCLD SIGCONT SIGFPE SIGHUP SIGILL SIGINT SIGIO SIGIOT "
    "SIGKILL SIGPIPE SIGPOLL SIGPROF SIGPWR SIGQUIT SIGRTMAX SIGRTMIN SIGSEGV SIGSTKFLT SIGSTKSZ SIGSTOP "
    "SIGSYS SIGTERM SIGTRAP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGUSR1 SIGUSR2 SIGVTALRM SIGWINCH SIGXCPU "
    "SIGXFSZ SOMAXCONN WCONTINUED WCOREFLAG WEOF WEXITED WNOHANG WNOWAIT WSTOPPED WUNTRACED a64l abort abs "
    "accept accept4 access acct adjtime alarm alignas aligned_alloc alignof all alloca and and_eq any "
    "arc4random arc4random_buf arc4random_uniform asctime asm asprintf assert at_quick_exit atexit atof "
    "atoi atol atoll auto ballot basename bcmp bcopy bind bind_textdomain_codeset bindtextdomain bitand "
    "bitor blockDim blockIdx bool break brev brk bsearch btowc bzero c16rtomb c32rtomb c8rtomb call_once "
    "calloc canonicalize_file_name case catch char char1 char16_t char2 char3 char32_t char4 char8_t chdir "
    "chmod chown chroot class clearenv clearerr clock clock_adjtime clock_getcpuclockid clock_getres "
    "clock_gettime clock_nanosleep clock_settime clock_t clone close close_range closefrom clz cmsghdr "
    "cnd_broadcast cnd_destroy cnd_init cnd_signal cnd_timedwait cnd_wait co_await co_return co_yield compl "
    "complex concept confstr connect const const_cast consteval constexpr constinit continue "
    "copy_file_range cospi creat creat64 crypt ctermid ctime cuda cuserid daddl daemon daylight dcgettext "
    "dcngettext ddivl decltype default defined delete dfmal dgettext difftime dim3 div div_t dl_find_object "
    "dladdr dladdr1 dlclose dlerror dlinfo dlmopen dlopen dlsym dlvsym dmull dngettext do double double1 "
    "double2 double3 double4 double4_16a double4_32a double_t dprintf drand48 drand48_data dsqrtl dsubl dup "
    "dup2 dup3 duplocale dynamic_cast dysize eaccess ecvt else endusershell enum environ epoll_create "
    "epoll_create1 epoll_ctl epoll_data epoll_event epoll_pwait epoll_pwait2 epoll_wait erand48 erfcinv "
    "erfcx erfinv errno error_t euidaccess execl execle execlp execv execve execveat execvp execvpe exit "
    "explicit explicit_bzero export extern f32addf128 f32addf32x f32addf64 f32addf64x f32divf128 f32divf32x "
    "f32divf64 f32divf64x f32fmaf128 f32fmaf32x f32fmaf64 f32fmaf64x f32mulf128 f32mulf32x f32mulf64 "
    "f32mulf64x f32sqrtf128 f32sqrtf32x f32sqrtf64 f32sqrtf64x f32subf128 f32subf32x f32subf64 f32subf64x "
    "f32xaddf128 f32xaddf64 f32xaddf64x f32xdivf128 f32xdivf64 f32xdivf64x f32xfmaf128 f32xfmaf64 "
    "f32xfmaf64x f32xmulf128 f32xmulf64 f32xmulf64x f32xsqrtf128 f32xsqrtf64 f32xsqrtf64x f32xsubf128 "
    "f32xsubf64 f32xsubf64x f64addf128 f64addf64x f64divf128 f64divf64x f64fmaf128 f64fmaf64x f64mulf128 "
    "f64mulf64x f64sqrtf128 f64sqrtf64x f64subf128 f64subf64x f64xaddf128 f64xdivf128 f64xfmaf128 "
    "f64xmulf128 f64xsqrtf128 f64xsubf128 f_owner_ex faccessat fadd faddl fallocate fallocate64 false "
    "fchdir fchmod fchmodat fchown fchownat fclose fcloseall fcntl fcntl64 fcvt fd_mask fd_set fdatasync "
    "fdiv fdivl fdopen feclearexcept fedisableexcept feenableexcept fegetenv fegetexcept fegetexceptflag "
    "fegetmode fegetround feholdexcept feof feraiseexcept ferror fesetenv fesetexcept fesetexceptflag "
    "fesetmode fesetround fetestexcept fetestexceptflag feupdateenv fexecve fflush ffma ffmal ffs ffsl "
    "ffsll fgetc fgetpos fgetpos64 fgets fgetwc fgetws file_handle fileno float float1 float2 float3 float4 "
    "float_t flock flock64 flockfile fmemopen fmul fmull fopen fopen64 fopencookie for fork fpathconf "
    "fprintf fputc fputs fputwc fputws fread free freelocale freopen freopen64 friend fscanf fseek fseeko "
    "fseeko64 fsetpos fsetpos64 fsqrt fsqrtl fstat fstat64 fstatat fstatat64 fsub fsubl fsync ftell ftello "
    "ftello64 ftruncate ftruncate64 ftrylockfile funlockfile futimens futimes futimesat fwide fwprintf "
    "fwrite fwscanf gcvt get_current_dir_name getc getchar getcpu getcwd getdate getdate_err getdelim "
    "getdomainname getdtablesize getegid getentropy getenv geteuid getgid getgroups gethostid gethostname "
    "getitimer getline getloadavg getlogin getopt getpagesize getpass getpeername getpgid getpgrp getpid "
    "getppid getpt getresgid getresuid getsid getsockname getsockopt getsubopt gettext gettid gettimeofday "
    "getuid getumask getusershell getw getwc getwchar getwd gmtime goto grantpt gridDim group_member "
    "gsignal half half2 i386 id_t if imaginary imaxabs imaxdiv index initstate inline int int1 int16_t int2 "
    "int3 int32_t int4 int64_t int8_t ioctl iovec isalnum isalpha isascii isatty isblank iscanonical "
    "iscntrl isctype isdigit iseqsig isfdtype isgraph isinff isinfl islower isnanf isnanl isprint ispunct "
    "issignaling isspace isupper iswalnum iswalpha iswblank iswcntrl iswctype iswdigit iswgraph iswlower "
    "iswprint iswpunct iswspace iswupper iswxdigit isxdigit iszero itimerspec itimerval jmp_buf jrand48 "
    "key_t kill killpg l64a labs lchmod lchown lcong48 lconv ldiv libraryPropertyType linger link link_map "
    "linkat linux listen llabs lldiv localeconv localtime lockf lockf64 long long1 long2 long3 long4 "
    "long4_16a long4_32a longjmp longlong1 longlong2 longlong3 longlong4 longlong4_16a longlong4_32a "
    "lrand48 lseek lseek64 lstat lstat64 lutimes madvise main make_cudaExtent make_cudaPitchedPtr "
    "make_cudaPos malloc math_errhandling max mblen mbrlen mbrtoc16 mbrtoc32 mbrtoc8 mbrtowc mbsinit "
    "mbsnrtowcs mbsrtowcs mbstowcs mbtowc memccpy memchr memcmp memcpy memfd_create memfrob memmem memmove "
    "mempcpy memrchr memset min mincore mkdir mkdirat mkdtemp mkfifo mkfifoat mknod mknodat mkostemp "
    "mkostemp64 mkostemps mkostemps64 mkstemp mkstemp64 mkstemps mkstemps64 mktemp mktime mlock mlock2 "
    "mlockall mmap mmap64 mmsghdr mode_t mprotect mrand48 mremap msghdr msync mtx_destroy mtx_init mtx_lock "
    "mtx_plain mtx_recursive mtx_timed mtx_timedlock mtx_trylock mtx_unlock munlock munlockall munmap "
    "mutable name_to_handle_at namespace nanosleep new newlocale ngettext nice noexcept noreturn norm "
    "norm3d norm4d normcdf normcdfinv not not_eq nrand48 nullptr nv nvcuda obstack obstack_printf "
    "obstack_vprintf off_t offsetof on_exit once_flag onnx2cpp onnx2cpp_c onnx2cpp_runtime open open64 "
    "open_by_handle_at open_memstream open_wmemstream openat openat64 operator optarg opterr optind optopt "
    "or or_eq osockaddr pathconf pause pclose perror pid_t pipe pipe2 pkey_alloc pkey_free pkey_get "
    "pkey_mprotect pkey_set poll pollfd popc popen posix posix_fadvise posix_fadvise64 posix_fallocate "
    "posix_fallocate64 posix_madvise posix_memalign posix_openpt ppoll pread pread64 printf private "
    "process_madvise process_mrelease profil program_invocation_name program_invocation_short_name "
    "protected pselect psiginfo psignal pthread_create ptrdiff_t ptsname public putc putchar putenv puts "
    "putw putwc putwchar pwrite pwrite64 qecvt qfcvt qgcvt qsort quick_exit raise rand random random_data "
    "rawmemchr rcbrt read readahead readlink readlinkat realloc reallocarray realpath recv recvfrom "
    "recvmmsg recvmsg register reinterpret_cast remap_file_pages remove rename renameat renameat2 requires "
    "restrict return revoke rewind rindex rmdir rnorm rpmatch rsqrt rusage sa_handler sa_sigaction saturate "
    "sbrk scanf sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getcpu sched_getparam "
    "sched_getscheduler sched_param sched_priority sched_rr_get_interval sched_setaffinity sched_setparam "
    "sched_setscheduler sched_yield secure_getenv seed48 select sem_clockwait sem_close sem_destroy "
    "sem_getvalue sem_init sem_open sem_post sem_timedwait sem_trywait sem_unlink sem_wait send sendmmsg "
    "sendmsg sendto setbuf setbuffer setdomainname setegid setenv seteuid setgid sethostid sethostname "
    "setitimer setjmp setlinebuf setlocale setlogin setns setpgid setpgrp setregid setresgid setresuid "
    "setreuid setsid setsockopt setstate settimeofday setuid setusershell setvbuf shm_open shm_unlink short "
    "short1 short2 short3 short4 shutdown si_addr si_addr_lsb si_arch si_band si_call_addr si_fd si_int "
    "si_lower si_overrun si_pid si_pkey si_ptr si_status si_stime si_syscall si_timerid si_uid si_upper "
    "si_utime si_value sigabbrev_np sigaction sigaddset sigaltstack sigandset sigblock sigcontext sigdelset "
    "sigdescr_np sigemptyset sigev_notify_attributes sigev_notify_function sigevent sigfillset siggetmask "
    "sighold sigignore siginterrupt sigisemptyset sigismember sigjmp_buf siglongjmp signal signed signgam "
    "sigorset sigpause sigpending sigprocmask sigqueue sigrelse sigreturn sigset sigsetmask sigstack "
    "sigsuspend sigtimedwait sigval sigwait sigwaitinfo sinpi size_t sizeof sleep snprintf sockaddr "
    "sockaddr_storage sockatmark socket socketpair splice sprintf srand srand48 srandom sscanf ssignal "
    "ssize_t st_atime st_ctime st_mtime stack_t stat stat64 static static_assert static_cast statx "
    "statx_timestamp std stderr stdin stdout stpcpy stpncpy strcasecmp strcasestr strcat strchr strchrnul "
    "strcmp strcoll strcpy strcspn strdup strerror strerrordesc_np strerrorname_np strfromd strfromf "
    "strfromf128 strfromf32 strfromf32x strfromf64 strfromf64x strfroml strfry strftime strlen strncasecmp "
    "strncat strncmp strncpy strndup strnlen strpbrk strptime strrchr strsep strsignal strspn strstr strtod "
    "strtof strtof128 strtof32 strtof32x strtof64 strtof64x strtoimax strtok strtol strtold strtoll strtoq "
    "strtoul strtoull strtoumax strtouq struct strverscmp strxfrm swab switch swprintf swscanf symlink "
    "symlinkat sync sync_file_range syncfs syscall sysconf system sysv_signal tcgetpgrp tcsetpgrp tee "
    "template tempnam termio textdomain tgkill this thrd_busy thrd_create thrd_current thrd_detach "
    "thrd_equal thrd_error thrd_exit thrd_join thrd_nomem thrd_sleep thrd_success thrd_timedout thrd_yield "
    "threadIdx thread_local throw time time_t timegm timelocal timer_create timer_delete timer_getoverrun "
    "timer_gettime timer_settime timer_t timespec timespec_get timespec_getres timeval timex timezone tm "
    "tmpfile tmpfile64 tmpnam toascii tolower toupper towctrans towlower towupper true truncate truncate64 "
    "try tss_create tss_delete tss_get tss_set ttyname ttyslot typedef typeid typename typeof tzname tzset "
    "u_char u_int u_long u_short ualarm uchar1 uchar2 uchar3 uchar4 ucred uint uint1 uint16_t uint2 uint3 "
    "uint32_t uint4 uint64_t uint8_t ulong ulong1 ulong2 ulong3 ulong4 ulong4_16a ulong4_32a ulonglong1 "
    "ulonglong2 ulonglong3 ulonglong4 ulonglong4_16a ulonglong4_32a umask umax umin ungetc ungetwc union "
    "unix unlink unlinkat unlockpt unsetenv unshare unsigned uselocale ushort ushort1 ushort2 ushort3 "
    "ushort4 using usleep utimensat utimes va_list valloc vasprintf vdprintf vfork vfprintf vfscanf "
    "vfwprintf vfwscanf vhangup virtual vmsplice void volatile vprintf vscanf vsnprintf vsprintf vsscanf "
    "vswprintf vswscanf vwprintf vwscanf wait wait3 wait4 waitid waitpid warpSize wchar_t wcpcpy wcpncpy "
    "wcrtomb wcscasecmp wcscat wcschr wcschrnul wcscmp wcscoll wcscpy wcscspn wcsdup wcsftime wcslen "
    "wcsncasecmp wcsncat wcsncmp wcsncpy wcsnlen wcsnrtombs wcspbrk wcsrchr wcsrtombs wcsspn wcsstr wcstod "
    "wcstof wcstof128 wcstof32 wcstof32x wcstof64 wcstof64x wcstoimax wcstok wcstol wcstold wcstoll "
    "wcstombs wcstoq wcstoul wcstoull wcstoumax wcstouq wcswcs wcswidth wcsxfrm wctob wctomb wctrans wctype "
    "wcwidth while winsize wmemchr wmemcmp wmemcpy wmemmove wmempcpy wmemset wprintf write wscanf xor "
    "xor_eq ";

bool is_in(std::string_view list, std::string_view name) {
  return list.find(" " + std::string(name) + " ") != std::string_view::npos;
}

bool is_listed(std::string_view name) { return is_in(math_functions, name) || is_in(other_names, name); }

}  // namespace

bool is_reserved_name(std::string_view name) {
  if (name.starts_with('_') || name.starts_with("ONNX2CPP_") || is_listed(name)) return true;
  if ((name.ends_with('f') || name.ends_with('l')) && is_in(math_functions, name.substr(0, name.size() - 1)))
    return true;
  for (const std::string_view suffix : {"f32", "f64", "f128", "f32x", "f64x", "_r", "_l", "_unlocked"}) {
    if (name.ends_with(suffix) && is_listed(name.substr(0, name.size() - suffix.size()))) return true;
  }
  return false;
}

}  // namespace onnx2cpp::codegen
