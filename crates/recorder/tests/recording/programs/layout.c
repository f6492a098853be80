/* Prints where the installed headers of a Python put the fields that flamewatch reads. */
#if __has_include(<internal/pycore_pystate.h>)
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_pystate.h>
#include <opcode.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 9
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#define FIELD(name, type, field) printf(#name " %zu\n", offsetof(type, field))
#define VALUE(name, value) printf(#name " %zu\n", (size_t)(value))

int main(void) {
    VALUE(minor, PY_MINOR_VERSION);
    VALUE(header, sizeof(PyObject));
    FIELD(interpreters_head, _PyRuntimeState, interpreters.head);
    FIELD(next_interpreter, PyInterpreterState, next);
    FIELD(thread_id, PyThreadState, thread_id);
    FIELD(flags, PyCodeObject, co_flags);
    FIELD(names, PyCodeObject, co_names);
    FIELD(firstlineno, PyCodeObject, co_firstlineno);
    FIELD(filename, PyCodeObject, co_filename);
    FIELD(ob_item, PyTupleObject, ob_item);
    VALUE(ascii, sizeof(PyASCIIObject));
    VALUE(compact, sizeof(PyCompactUnicodeObject));
#if PY_MINOR_VERSION < 10
    FIELD(linetable, PyCodeObject, co_lnotab);
#else
    FIELD(linetable, PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION < 11
    FIELD(threads_head, PyInterpreterState, tstate_head);
    FIELD(current_frame, PyThreadState, frame);
    FIELD(previous, PyFrameObject, f_back);
    FIELD(code, PyFrameObject, f_code);
    FIELD(instruction, PyFrameObject, f_lasti);
    FIELD(localsplus, PyFrameObject, f_localsplus);
    FIELD(bytecode, PyCodeObject, co_code);
    FIELD(func_code, PyFunctionObject, func_code);
    FIELD(func_closure, PyFunctionObject, func_closure);
    FIELD(func_qualname, PyFunctionObject, func_qualname);
#else
    FIELD(threads_head, PyInterpreterState, threads.head);
    FIELD(previous, _PyInterpreterFrame, previous);
    FIELD(localsplus, _PyInterpreterFrame, localsplus);
    FIELD(bytecode, PyCodeObject, co_code_adaptive);
    FIELD(ht_cached_keys, PyHeapTypeObject, ht_cached_keys);
    VALUE(returns, RETURN_VALUE);
    VALUE(returns, RETURN_GENERATOR);
#endif
#ifdef RETURN_CONST
    VALUE(returns, RETURN_CONST);
#endif
#if PY_MINOR_VERSION < 12
    FIELD(gil, _PyRuntimeState, ceval.gil);
#else
    FIELD(gil, PyInterpreterState, ceval.gil);
    FIELD(entry, _PyInterpreterFrame, owner);
#endif
#if PY_MINOR_VERSION == 11
    FIELD(entry, _PyInterpreterFrame, is_entry);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    FIELD(current_frame, PyThreadState, cframe);
    FIELD(code, _PyInterpreterFrame, f_code);
    FIELD(instruction, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
    FIELD(current_frame, PyThreadState, current_frame);
    FIELD(code, _PyInterpreterFrame, f_executable);
    FIELD(instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    FIELD(tlbc, PyCodeObject, co_tlbc);
#endif
    return 0;
}
#else
/* The linter has no Python's headers. */
typedef int nothing;
#endif
