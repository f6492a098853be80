# Says which frames are not the program's own, so that the first view can fold them.
#
# The first rule that matches a frame wins, and a box takes the `name` of the earliest rule among
# its frames, with glue last. A rule matches if any of its `functions`, `libraries` (file names) or
# `files` (source paths) does; `*` stands for any text. `unnamed_in` lists libraries whose nameless
# frames match.
#
# `role` says when a frame folds:
#   runtime   always, unless it is the call that the program made
#   glue      always; under a script's function, a run of only these frames gets no box at all
#   plumbing  inside a run that has already begun, and at the root
#   library   only as part of a long trunk that does not branch

- name: tokio runtime
  role: runtime
  functions: ["tokio::runtime::*", "<tokio::runtime::*", "tokio::task::*", "<tokio::task::*"]
  files: ["*/tokio-*/src/runtime/*", "*/tokio-*/src/task/*"]

- name: rayon runtime
  role: runtime
  functions: ["rayon_core::*", "<rayon_core::*", "rayon::iter::*", "rayon::slice::*::recurse*", "<rayon::*"]
  files: ["*/rayon-core-*/src/*", "*/rayon-1*/src/iter/*", "*/rayon-1*/src/range*"]

- name: async executor
  role: runtime
  functions:
    - async_executor::*
    - async_task::*
    - async_std::task::*
    - futures_executor::*
    - actix_rt::*
    - asio::detail::*
    - boost::asio::detail::*
    - folly::ThreadPoolExecutor::*
    - folly::CPUThreadPoolExecutor::*

- name: HTTP server
  role: runtime
  functions:
    - hyper::proto::h1::dispatch::*
    - <hyper::proto::h1::dispatch::*
    - <hyper::server::*
    - <hyper_util::server::*
    - <hyper_util::service::*
    - <tower::*
    - <axum::routing::*
    - <axum::handler::*
    - axum::serve::*
    - net/http.(*conn).serve*
    - net/http.serverHandler.ServeHTTP*
    - net/http.(*ServeMux).ServeHTTP*
    - net/http.HandlerFunc.ServeHTTP*
    - org.apache.catalina.core.*
    - org.apache.catalina.valves.*
    - org.apache.coyote.*
    - org.springframework.web.filter.*
  files: ["*/tower-0*/src/*", "*/axum-0*/src/routing/*", "*/hyper-*/src/proto/h1/dispatch.rs"]

- name: JIT compiler
  role: runtime
  functions:
    - v8::internal::OptimizingCompileDispatcher::Compile*
    - v8::internal::OptimizedCompilationJob::ExecuteJob
    - v8::internal::compiler::PipelineCompilationJob::ExecuteJobImpl
    - CompileBroker::compiler_thread_loop
    - CompileBroker::invoke_compiler_on_method

- name: thread pool
  role: runtime
  functions:
    - java.util.concurrent.ThreadPoolExecutor.runWorker*
    - java.util.concurrent.ThreadPoolExecutor$Worker.*
    - java.util.concurrent.ScheduledThreadPoolExecutor$*.run*
    - java.util.concurrent.Executors$*
    - java.util.concurrent.FutureTask.run*
    - java.util.concurrent.ForkJoin*
    - java.util.concurrent.Recursive*.exec*
    - java.util.concurrent.CountedCompleter.exec*
    - java.util.concurrent.CompletableFuture$*
    - io.netty.util.concurrent.*
    - kotlinx.coroutines.scheduling.*
    - tbb::detail::*
    - GOMP_parallel*
    - gomp_thread_start
    - __kmp_launch_*
    - __kmp_invoke_*
    - __kmp_fork_call
    - __kmpc_fork_call
    - std::__future_base::*
    - v8::platform::DefaultJobWorker::Run
    - node::*PlatformWorkerThread
    - "* (concurrent/futures/*"
  files: ["*concurrent/futures/thread.py", "*concurrent/futures/process.py"]

- name: asyncio event loop
  role: runtime
  functions: ["* (asyncio/base_events.py:*", "* (asyncio/events.py:*", "* (asyncio/runners.py:*"]
  files: ["*asyncio/base_events.py", "*asyncio/events.py", "*asyncio/runners.py"]

- name: Python start-up
  role: runtime
  functions:
    - Py_BytesMain
    - Py_Main
    - Py_RunMain
    - pymain_*
    - PyRun_*
    - _PyRun_*
    - pyrun_*
    - run_mod*
    - run_eval_code_obj
    - pythread_wrapper
    - thread_run
    - t_bootstrap
    - Thread._bootstrap*
    - Thread.run (threading.py:*
    - _bootstrap* (threading.py:*
    - run (threading.py:*
    - "* (<frozen runpy>*"
    - "* (runpy.py:*"
  files: ["<frozen runpy>", "*/runpy.py"]

- name: Python imports
  role: runtime
  functions: ["PyImport_Import*", import_find_and_load, "* (<frozen importlib.*"]
  files: ["<frozen importlib.*"]

- name: Node.js runtime
  role: runtime
  functions:
    - node::Start*
    - node::NodeMainInstance::*
    - node::LoadEnvironment
    - node::Realm::ExecuteBootstrapper
    - node::builtins::BuiltinLoader::CompileAndCall
    - node::SpinEventLoop*
    - node::Environment::RunTimers
    - node::Environment::CheckImmediate
    - node::InternalCallbackScope::*
    - node::InternalMakeCallback
    - node::MakeCallback
    - node::AsyncWrap::MakeCallback
    - node::worker::Worker::Run
  files:
    - node:internal/main/*
    - node:internal/bootstrap/*
    - node:internal/modules/*
    - node:internal/process/*
    - node:internal/timers
    - node:internal/async_hooks
    - node:internal/stream_base_commons
    - node:internal/streams/*
    - node:diagnostics_channel
    - node:events
    - internal/main/*.js
    - internal/bootstrap/*.js
    - internal/modules/*.js
    - internal/process/*.js

- name: event loop
  role: runtime
  functions: [uv_run, uv__io_poll, "uv__run_*", uv__stream_io, uv__async_io, uv__work_done]

- name: compiler driver
  role: runtime
  functions:
    - toplev::main
    - compile_file
    - symbol_table::finalize_compilation_unit
    - symbol_table::compile
    - cgraph_node::expand
    - execute_pass_list*
    - execute_ipa_pass_list
    - execute_one_pass
    - clang_main
    - cc1_main
    - clang::ExecuteCompilerInvocation
    - clang::CompilerInstance::ExecuteAction
    - clang::FrontendAction::Execute
    - llvm::*PassManager*::run*
    - llvm::*PassAdaptor::run
    - llvm::detail::PassModel*
    - com.sun.tools.javac.Main.*
    - com.sun.tools.javac.main.Main.*

- name: JVM start-up
  role: runtime
  functions:
    - JavaMain
    - ThreadJavaMain
    - thread_native_entry
    - thread_entry
    - Thread::call_run
    - JavaThread::run*
    - JavaThread::thread_main_inner
    - jni_CallStaticVoidMethod
    - jni_invoke_static*
    - JLI_Launch
    - JVMInit
    - ContinueInNewThread
    - CallJavaMainInNewThread
    - java.lang.Thread.run
    - java.lang.Thread.runWith
    - java.lang.VirtualThread.run*
    - jdk.internal.vm.Continuation.enter*

- name: Go start-up
  role: runtime
  functions:
    - runtime.main
    - runtime.goexit*
    - runtime.rt0_go*
    - runtime.mstart*
    - runtime.doInit*
    - runtime/pprof.Do
    - testing.tRunner*
    - testing.(*T).Run.*
    - testing.(*B).launch
    - testing.(*B).runN
    - sync.(*WaitGroup).Go.*
    - golang.org/x/sync/errgroup.(*Group).Go.*
    - "*.gowrap*"

- name: start-up
  role: runtime
  functions:
    - _start
    - __GI___libc_start_main*
    - _dl_start_user
    - __libc_start_main*
    - __libc_start_call_main
    - libc_start_main_stage2
    - start_thread
    - clone3
    - __clone3
    - __clone
    - __GI___clone*
    - thread_start
    - _pthread_start
    - BaseThreadInitThunk
    - RtlUserThreadStart
    - execute_native_thread_routine
    - std::thread::_State_impl*
    - std::thread::_Invoker*
    - std::__1::__thread_proxy*
    - std::rt::lang_start*
    - "*std::sys::*::thread_start"
    - __rust_maybe_catch_panic

- name: iterators
  role: runtime
  functions:
    - core::iter::*
    - <core::iter::*
    - core::slice::iter::*
    - <core::slice::iter::*
    - <alloc::vec::into_iter::*
    - <alloc::vec::Vec<*> as alloc::vec::spec_*
    - <alloc::vec::Vec<*> as core::iter::*
    - std::for_each*
    - std::transform*
    - std::accumulate*
    - std::ranges::*
    - __gnu_cxx::__ops::*
    - java.util.stream.*
    - java.util.*Spliterator*
  files: ["*/library/core/src/iter/*", "*/library/core/src/slice/iter/*"]

- name: indirect call
  role: runtime
  functions:
    - core::ops::function::*
    - std::function<*>::operator()*
    - std::_Function_handler*
    - std::__invoke*
    - std::invoke*
    - std::_Bind*
    - std::__1::__function::*
    - std::__1::__invoke*
    - reflect.Value.Call
    - reflect.Value.call
    - java.lang.reflect.Method.invoke
    - jdk.internal.reflect.*
    - sun.reflect.*
    - org.springframework.aop.*
  files: ["*/library/core/src/ops/function.rs"]

- name: Python interpreter
  role: glue
  functions:
    - _PyEval_*
    - PyEval_Eval*
    - PyEval_Call*
    - _PyFunction_*
    - PyObject_Call*
    - PyObject_Vectorcall*
    - _PyObject_Call*
    - _PyObject_FastCall*
    - _PyObject_MakeTpCall
    - _PyObject_Vectorcall*
    - PyVectorcall_Call
    - _PyVectorcall_Call
    - PyCFunction_Call
    - _PyCFunction_*
    - _PyMethodDef_RawFastCall*
    - cfunction_call*
    - cfunction_vectorcall*
    - method_vectorcall*
    - dispatcher_vectorcall
    - object_vacall
    - call_function
    - do_call_core
    - function_code_fastcall
    - slot_tp_*
    - type_call
    - builtin_exec*
    - gen_send_ex*
    - gen_iternext
    - PyIter_Send
    - PyGen_am_send
    - _Py_VectorCall*
    - _Py_BuiltinCall*
    - _PyCallMethodDescriptor*
    - _Py_CallBuiltinClass*
    - _Py_HandlePending
    - _TAIL_CALL_*
    - py_trampoline_evaluator
    - "[interpreter, a moment earlier]"
  unnamed_in: ["python", "python2*", "python3*", "libpython*"]

- name: V8
  role: glue
  functions:
    - Builtins_JSEntry*
    - Builtins_JSRunMicrotasksEntry
    - Builtins_JSConstruct*
    - Builtins_JSBuiltinsConstructStub
    - Builtins_Interpreter*
    - Builtins_Baseline*
    - Builtins_CEntry*
    - Builtins_Call*
    - Builtins_Construct*
    - Builtins_RunMicrotasks
    - Builtins_PromiseFulfillReactionJob
    - Builtins_AsyncFunctionAwaitResolveClosure
    - Builtins_GeneratorPrototypeNext
    - Builtins_ArgumentsAdaptorTrampoline
    - v8::Function::Call
    - v8::internal::Execution::*
    - v8::internal::MicrotaskQueue::*
    - v8::internal::(anonymous namespace)::Invoke*

- name: JVM
  role: glue
  functions:
    - Interpreter
    - call_stub
    - StubRoutines*
    - JavaCalls::*
    - I2C/C2I adapters*
    - "*$$Lambda*"
    - java.lang.invoke.LambdaForm$*
    - java.lang.invoke.*$Holder.*

- name: standard library
  role: plumbing
  functions:
    - std::*
    - core::*
    - alloc::*
    - <std::*
    - <core::*
    - <alloc::*
    - __gnu_cxx::*
    - __rust_try
    - __rust_begin_short_backtrace
    - hashbrown::*
    - <hashbrown::*
    - tokio::loom::*
    - <futures_util::future::*
    - clone
    - "* (threading.py:*"
  files:
    - /rustc/*
    - /rust/deps/*
    - "*/rustlib/src/*"
    - /usr/include/c++/*
    - "*/tokio-*/src/loom/*"
    - "*/lib/python*/threading.py"
  unnamed_in: ["libc.so*", "libc-*", "libpthread*", "ld-musl*", "libstdc++*", "libgomp*", "libjli*"]

- name: compiler driver
  role: plumbing
  unnamed_in: [cc1, cc1plus, lto1]

- name: library code
  role: library
  functions:
    - "tokio::*"
    - "<tokio::*"
    - "rayon::*"
    - "runtime.*"
    - "runtime/*"
    - "sync.*"
    - "syscall.*"
    - "java.*"
    - "javax.*"
    - "jdk.*"
    - "sun.*"
    - "com.sun.crypto.*"
    - "com.sun.jmx.*"
    - "com.sun.net.*"
    - "com.sun.org.*"
    - "com.sun.proxy.*"
    - "kotlin.*"
    - "scala.*"
    - "org.apache.*"
    - "org.junit.*"
    - "org.springframework.*"
    - "v8::*"
    - "node::*"
    - "Builtins_*"
  libraries: ["*.so", "*.so.*", "*.dylib", "*.dll", "[vdso]", "python", "python2*", "python3*"]
  files:
    - "*/.cargo/registry/*"
    - "/usr/include/*"
    - "*/go/src/*"
    - "*/go-1*/src/*"
    - "*/go1.*/src/*"
    - "*/pkg/mod/*"
    - "*/node_modules/*"
    - "node:*"
    - "*/lib/python*"
    - "*-packages/*"
    - "<frozen *"
