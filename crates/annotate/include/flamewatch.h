/* Lets a program label and steer its own flamewatch recording. Licence: MIT OR Apache-2.0.
 *
 * Link libflamewatch.a or libflamewatch.so. Any thread may call, but no signal handler.
 * No call waits for the recorder. Strings are UTF-8, and are cut to 255 bytes. */

#ifndef FLAMEWATCH_H
#define FLAMEWATCH_H

#include <stdint.h>

#ifndef FLAMEWATCH_LINKED
#define FLAMEWATCH_LINKED
#endif
#include "libcollector.h"

/* A category and one of its subcategories. */
enum {
    /* Generated from categories.yaml. */
    FLAMEWATCH_IDLE = 0,
    FLAMEWATCH_OTHER = 1,
    FLAMEWATCH_OTHER_PreferenceRead = 2,
    FLAMEWATCH_OTHER_Profiling = 3,
    FLAMEWATCH_TEST = 4,
    FLAMEWATCH_LAYOUT = 5,
    FLAMEWATCH_LAYOUT_FrameConstruction = 6,
    FLAMEWATCH_LAYOUT_Reflow = 7,
    FLAMEWATCH_LAYOUT_CSSParsing = 8,
    FLAMEWATCH_LAYOUT_SelectorQuery = 9,
    FLAMEWATCH_LAYOUT_StyleComputation = 10,
    FLAMEWATCH_LAYOUT_Destroy = 11,
    FLAMEWATCH_LAYOUT_Printing = 12,
    FLAMEWATCH_JS = 13,
    FLAMEWATCH_JS_Parsing = 14,
    FLAMEWATCH_JS_BaselineCompilation = 15,
    FLAMEWATCH_JS_IonCompilation = 16,
    FLAMEWATCH_JS_Interpreter = 17,
    FLAMEWATCH_JS_BaselineInterpret = 18,
    FLAMEWATCH_JS_Baseline = 19,
    FLAMEWATCH_JS_IonMonkey = 20,
    FLAMEWATCH_JS_Builtin = 21,
    FLAMEWATCH_JS_Wasm = 22,
    FLAMEWATCH_GCCC = 23,
    FLAMEWATCH_GCCC_MinorGC = 24,
    FLAMEWATCH_GCCC_MajorGC = 25,
    FLAMEWATCH_GCCC_MajorGC_Mark = 26,
    FLAMEWATCH_GCCC_MajorGC_Sweep = 27,
    FLAMEWATCH_GCCC_MajorGC_Compact = 28,
    FLAMEWATCH_GCCC_UnmarkGray = 29,
    FLAMEWATCH_GCCC_Barrier = 30,
    FLAMEWATCH_GCCC_FreeSnowWhite = 31,
    FLAMEWATCH_GCCC_BuildGraph = 32,
    FLAMEWATCH_GCCC_ScanRoots = 33,
    FLAMEWATCH_GCCC_CollectWhite = 34,
    FLAMEWATCH_GCCC_Finalize = 35,
    FLAMEWATCH_NETWORK = 36,
    FLAMEWATCH_GRAPHICS = 37,
    FLAMEWATCH_GRAPHICS_DisplayListBuilding = 38,
    FLAMEWATCH_GRAPHICS_DisplayListMerging = 39,
    FLAMEWATCH_GRAPHICS_LayerBuilding = 40,
    FLAMEWATCH_GRAPHICS_TileAllocation = 41,
    FLAMEWATCH_GRAPHICS_WRDisplayList = 42,
    FLAMEWATCH_GRAPHICS_Rasterization = 43,
    FLAMEWATCH_GRAPHICS_FlushingAsyncPaints = 44,
    FLAMEWATCH_GRAPHICS_ImageDecoding = 45,
    FLAMEWATCH_DOM = 46,
    FLAMEWATCH_JAVA_ANDROID = 47,
    FLAMEWATCH_JAVA_ANDROIDX = 48,
    FLAMEWATCH_JAVA_LANGUAGE = 49,
    FLAMEWATCH_JAVA_MOZILLA = 50,
    FLAMEWATCH_JAVA_KOTLIN = 51,
    FLAMEWATCH_JAVA_BLOCKED = 52,
    FLAMEWATCH_IPC = 53,
    FLAMEWATCH_MEDIA = 54,
    FLAMEWATCH_MEDIA_CUBEB = 55,
    FLAMEWATCH_MEDIA_PLAYBACK = 56,
    FLAMEWATCH_MEDIA_RT = 57,
    FLAMEWATCH_A11Y = 58,
    FLAMEWATCH_PROFILER = 59,
    FLAMEWATCH_TIMER = 60,
    FLAMEWATCH_REMOTE_PROTOCOL = 61,
    FLAMEWATCH_APPLICATION = 62,
    FLAMEWATCH_LIBRARY = 63,
    FLAMEWATCH_KERNEL = 64,
    FLAMEWATCH_MEMORY = 65,
    FLAMEWATCH_MEMORY_Allocation = 66,
    FLAMEWATCH_MEMORY_Copying = 67,
    FLAMEWATCH_LOCKS = 68,
    FLAMEWATCH_FILE_IO = 69,
    FLAMEWATCH_PYTHON = 70,
    FLAMEWATCH_WAITING = 71,
    FLAMEWATCH_WAITING_Sleep = 72,
    FLAMEWATCH_WAITING_Poll = 73,
    FLAMEWATCH_WAITING_Condition = 74,
    FLAMEWATCH_JIT = 75,
    /* End of the generated part. */
};

/* Leaves the category to the labels and the code around. */
#define FLAMEWATCH_NO_CATEGORY UINT32_MAX

#ifdef __cplusplus
extern "C" {
#endif

/* Until the matching pop, this thread's samples lie under `name`, and a slice shows the span.
 * The innermost label gives them its category. Keep `name` unchanged until the pop: a recorder
 * that attaches in between reads it then. */
void flamewatch_label_push(const char *name, uint32_t category_pair);
void flamewatch_label_pop(void);

/* An instant on this thread. */
void flamewatch_marker(const char *name);

/* The present value of one of this process's graphs. */
void flamewatch_counter(const char *name, double value);

/* From now on this thread's samples carry `key` with `value`. NULL clears the key. */
void flamewatch_tag(const char *key, const char *value);

/* A span from `start`, a value of flamewatch_now(), to now. It may overlap others. */
void flamewatch_async_slice(const char *name, uint32_t category_pair, uint64_t start);
uint64_t flamewatch_now(void);

/* Not 0 during a recording. For skipping work that only a recording needs. */
int flamewatch_is_recording(void);

/* The rest of the C part is private. With no recorder, a push or a pop only updates the thread's
 * table, and the two calls into a shared library would cost several times as much. */

struct flamewatch_thread_ {
    const uint64_t *recorder;
    uint32_t *depth;
    uint64_t (*labels)[2];
};
const struct flamewatch_thread_ *flamewatch_thread_1_(void);

static __inline__ const struct flamewatch_thread_ *flamewatch_unrecorded_thread_(void) {
    static __thread const struct flamewatch_thread_ *known;
    const struct flamewatch_thread_ *thread = known ? known : (known = flamewatch_thread_1_());
    return thread->recorder && !__atomic_load_n(thread->recorder, __ATOMIC_RELAXED) ? thread : 0;
}

static __inline__ void flamewatch_push_(const char *name, uint32_t category_pair) {
    const struct flamewatch_thread_ *thread = flamewatch_unrecorded_thread_();
    uint32_t depth = thread ? *thread->depth : 64;
    if (depth < 64) {
        thread->labels[depth][0] = (uintptr_t)name;
        thread->labels[depth][1] = (uint64_t)255 << 32 | category_pair;
        __atomic_store_n(thread->depth, depth + 1, __ATOMIC_RELEASE);
    } else {
        flamewatch_label_push(name, category_pair);
    }
}

static __inline__ void flamewatch_pop_(void) {
    const struct flamewatch_thread_ *thread = flamewatch_unrecorded_thread_();
    if (thread && *thread->depth) {
        __atomic_store_n(thread->depth, *thread->depth - 1, __ATOMIC_RELEASE);
    } else {
        flamewatch_label_pop();
    }
}

#define flamewatch_label_push(name, category_pair) flamewatch_push_(name, category_pair)
#define flamewatch_label_pop() flamewatch_pop_()

#ifdef __cplusplus
}

namespace flamewatch {

/* A label for the rest of the scope. */
class Label {
public:
    Label(const char *name, uint32_t category_pair) { flamewatch_label_push(name, category_pair); }
    ~Label() { flamewatch_label_pop(); }
    Label(const Label &) = delete;
    Label &operator=(const Label &) = delete;
};

} // namespace flamewatch
#endif

#endif
