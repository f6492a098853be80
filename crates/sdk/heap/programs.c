// Takes the library out of LD_PRELOAD for a new program that could not load it, whose loader would
// complain: one that is 32-bit, has another user or another /proc, or starts after the recording.
// A static program loses it too, since it would pass the path on unchecked.
#include "hook.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VARIABLE "LD_PRELOAD="
#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

// A call of one of the functions that start a program.
struct start {
    enum next function;
    const char *path;
    char *const *arguments;
    int file;
    void *pid;
    const void *actions, *attributes;
};

static char *entry_in(char *const *environment) {
    for (; library_path && environment && *environment; environment++) {
        if (!strncmp(*environment, VARIABLE, strlen(VARIABLE)) && strstr(*environment, library_path)) {
            return *environment;
        }
    }
    return NULL;
}

// The loader splits the list at colons. Says whether anything else is in it.
static bool blank_out(char *entry) {
    memset(strstr(entry, library_path), ':', strlen(library_path));
    char *list = entry + strlen(VARIABLE);
    return list[strspn(list, ": ")];
}

// A script is left to its interpreter.
static bool can_load_hook(long file) {
    Elf64_Ehdr header = {0};
    SYSTEM_CALL(pread64, file, &header, sizeof header, 0);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG)) return true;
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != OWN_MACHINE) return false;
    for (int index = 0; index < header.e_phnum; index++) {
        uint32_t type = 0;
        SYSTEM_CALL(pread64, file, &type, sizeof type, header.e_phoff + index * sizeof(Elf64_Phdr));
        if (type == PT_INTERP) return true;
    }
    return false;
}

static long open_program(const char *path) {
    if (SYSTEM_CALL(faccessat, AT_FDCWD, path, X_OK) < 0) return -1;
    return SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static long find_program(const char *name) {
    const char *folders = getenv("PATH");
    long file = -1;
    while (file < 0 && folders && *folders) {
        size_t length = strcspn(folders, ":"), name_length = strlen(name);
        if (length + name_length < PATH_MAX) {
            char path[length + name_length + 2];
            memcpy(path, folders, length);
            path[length] = '/';
            memcpy(path + length + 1, name, name_length + 1);
            file = open_program(length ? path : name);
        }
        folders += length + (folders[length] == ':');
    }
    return file;
}

static bool is_fit(const struct start *start) {
    if (!library_is_reachable()) return false;
    if (!start->path) return can_load_hook(start->file);
    bool searches = start->function == NEXT_execvpe || start->function == NEXT_posix_spawnp;
    long file = searches && !strchr(start->path, '/') ? find_program(start->path) : open_program(start->path);
    if (file < 0) return true;
    bool can_load = can_load_hook(file);
    SYSTEM_CALL(close, file);
    return can_load;
}

static int pass_on(const struct start *start, char *const *environment) {
    typedef char *const *list;
    void *next = next_function(start->function);
    if (start->function == NEXT_fexecve) {
        return ((int (*)(int, list, list))next)(start->file, start->arguments, environment);
    }
    if (start->function == NEXT_execve || start->function == NEXT_execvpe) {
        return ((int (*)(const char *, list, list))next)(start->path, start->arguments, environment);
    }
    return ((int (*)(void *, const char *, const void *, const void *, list, list))next)(
        start->pid, start->path, start->actions, start->attributes, start->arguments, environment);
}

// The copies are on the stack, since this may be the child of a vfork.
static int run(struct start start, char *const *environment) {
    char *entry = entry_in(environment);
    if (entry && is_fit(&start)) return pass_on(&start, environment);
    count_trouble(UNHOOKED);
    if (!entry) return pass_on(&start, environment);
    size_t count = 0, kept = 0, length = strlen(entry) + 1;
    while (environment[count]) count++;
    char *others[count + 1], rest[length];
    bool has_rest = blank_out(memcpy(rest, entry, length));
    for (size_t index = 0; index <= count; index++) {
        if (environment[index] != entry) {
            others[kept++] = environment[index];
        } else if (has_rest) {
            others[kept++] = rest;
        }
    }
    return pass_on(&start, others);
}

#define EXEC(name, next, parameters, environment)                                                     \
    EXPORT(name, int, parameters) {                                                                   \
        return run((struct start){.function = next, .path = path, .arguments = arguments}, environment); \
    }
EXEC(execve, NEXT_execve, (const char *path, char **arguments, char **environment), environment)
EXEC(execvpe, NEXT_execvpe, (const char *path, char **arguments, char **environment), environment)
EXEC(execv, NEXT_execve, (const char *path, char **arguments), environ)
EXEC(execvp, NEXT_execvpe, (const char *path, char **arguments), environ)

EXPORT(fexecve, int, (int file, char **arguments, char **environment)) {
    return run((struct start){.function = NEXT_fexecve, .file = file, .arguments = arguments}, environment);
}

#define SPAWN(name)                                                                              \
    EXPORT(name, int, (void *pid, const char *path, void *actions, void *attributes,             \
                       char **arguments, char **environment)) {                                  \
        return run((struct start){NEXT_##name, path, arguments, -1, pid, actions, attributes},   \
                   environment);                                                                 \
    }
SPAWN(posix_spawn)
SPAWN(posix_spawnp)

static int run_listed(enum next next, const char *path, char *first, va_list rest, bool has_environment) {
    va_list counted;
    va_copy(counted, rest);
    size_t count = 0;
    for (char *argument = first; argument; argument = va_arg(counted, char *)) count++;
    va_end(counted);
    char *arguments[count + 1];
    arguments[0] = first;
    for (size_t index = 1; index <= count; index++) arguments[index] = va_arg(rest, char *);
    struct start start = {.function = next, .path = path, .arguments = arguments};
    return run(start, has_environment ? va_arg(rest, char **) : environ);
}

#define EXEC_LISTED(name, next, has_environment)                           \
    EXPORT(name, int, (const char *path, char *first, ...)) {              \
        va_list rest;                                                      \
        va_start(rest, first);                                             \
        int result = run_listed(next, path, first, rest, has_environment); \
        va_end(rest);                                                      \
        return result;                                                     \
    }
EXEC_LISTED(execl, NEXT_execve, false)
EXEC_LISTED(execlp, NEXT_execvpe, false)
EXEC_LISTED(execle, NEXT_execve, true)

void leave_environment(void) {
    char *entry = entry_in(environ);
    if (entry) blank_out(entry);
}

// These two start the shell with the process's own environment.
static void prepare_for_shell(void) {
    if (!library_is_reachable()) leave_environment();
}

EXPORT(system, int, (const char *command)) {
    prepare_for_shell();
    return NEXT(system, int, (const char *))(command);
}

EXPORT(popen, void *, (const char *command, const char *mode)) {
    prepare_for_shell();
    return NEXT(popen, void *, (const char *, const char *))(command, mode);
}
