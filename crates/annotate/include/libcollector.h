/* gprofng's collector API, as flamewatch serves it. Licence: MIT OR Apache-2.0.
 *
 * A program needs no library for these: they do nothing until `flamewatch record` launches it.
 * One that links libflamewatch defines FLAMEWATCH_LINKED, or includes flamewatch.h first. */

#ifndef FLAMEWATCH_LIBCOLLECTOR_H
#define FLAMEWATCH_LIBCOLLECTOR_H

#ifdef FLAMEWATCH_LINKED
#define FLAMEWATCH_OPTIONAL
#else
#define FLAMEWATCH_OPTIONAL __attribute__((weak))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The code from `offset` on belongs to the source line `lineno`. */
typedef struct {
    unsigned int offset, lineno;
} Lineno;

/* Ends a phase of the process and names it. `name` may be NULL. */
FLAMEWATCH_OPTIONAL void collector_sample(const char *name);

/* Stop and start sampling this process. Resuming also starts a --paused recording. */
FLAMEWATCH_OPTIONAL void collector_pause(void);
FLAMEWATCH_OPTIONAL void collector_resume(void);

/* `tid` is a kernel thread id, or a pthread_t cut to 32 bits. */
FLAMEWATCH_OPTIONAL void collector_thread_pause(unsigned int tid);
FLAMEWATCH_OPTIONAL void collector_thread_resume(unsigned int tid);

/* Ends this process's data, and the recording if it was the last. The program runs on. */
FLAMEWATCH_OPTIONAL void collector_terminate_expt(void);

/* Names `size` bytes of generated code until they are unloaded. All arguments are copied.
 * `alias`, `sourcename` and `lntable` may be NULL. */
FLAMEWATCH_OPTIONAL void collector_func_load(const char *name, const char *alias,
                                             const char *sourcename, void *vaddr, int size,
                                             int lntsize, const Lineno *lntable);
FLAMEWATCH_OPTIONAL void collector_func_unload(void *vaddr);

#ifdef __cplusplus
}
#endif

#ifndef FLAMEWATCH_LINKED
#define FLAMEWATCH_IF_PRESENT(function, arguments) (function ? function arguments : (void)0)
#define collector_sample(name) FLAMEWATCH_IF_PRESENT(collector_sample, (name))
#define collector_pause() FLAMEWATCH_IF_PRESENT(collector_pause, ())
#define collector_resume() FLAMEWATCH_IF_PRESENT(collector_resume, ())
#define collector_thread_pause(tid) FLAMEWATCH_IF_PRESENT(collector_thread_pause, (tid))
#define collector_thread_resume(tid) FLAMEWATCH_IF_PRESENT(collector_thread_resume, (tid))
#define collector_terminate_expt() FLAMEWATCH_IF_PRESENT(collector_terminate_expt, ())
#define collector_func_load(...) FLAMEWATCH_IF_PRESENT(collector_func_load, (__VA_ARGS__))
#define collector_func_unload(vaddr) FLAMEWATCH_IF_PRESENT(collector_func_unload, (vaddr))
#endif

#endif
