# Sorts frames that carry no category of their own. The first rule that matches a frame wins.
#
# `pair` names a subcategory in categories.yaml. A rule matches if any of its `functions`,
# `libraries` (file names) or `files` (source paths) does; `*` stands for any text. `within` limits a
# rule to some libraries.
#
# A claim is inherited by everything that the frame calls, so list no function that calls back into
# the program (pthread_once, qsort). Three flags change that:
#   covers_kernel   kernel frames below keep this category instead of becoming Kernel
#   covers_callees  all frames below keep it, whatever rule they match
#   fallback        holds for the frame alone, and only if nothing above it is claimed
#
# A Java method is Java unless a rule with one of the first two flags matches it.

- pair: IDLE
  covers_kernel: true
  functions: ["(idle)", do_idle, cpu_idle, "cpuidle_enter*", default_idle, native_safe_halt, intel_idle]

- pair: GCCC_MinorGC
  covers_kernel: true
  functions: ["v8::internal::Scaveng*", "v8::internal::MinorMarkSweep*", "js::Nursery::collect*", "PSScavenge::*"]

- pair: GCCC_Barrier
  covers_kernel: true
  functions:
    - runtime.gcWriteBarrier*
    - gcWriteBarrier
    - runtime.wbBufFlush*
    - runtime.wbMove
    - runtime.wbZero
    - runtime.bulkBarrier*
    - Builtins_RecordWrite*
    - v8::internal::WriteBarrier::*
    - v8::internal::MarkingBarrier::*
    - G1BarrierSetRuntime::*
    - ZBarrierSetRuntime::*
    - ShenandoahRuntime::*

- pair: GCCC
  covers_kernel: true
  functions:
    - (garbage collector)
    - v8::internal::Heap::CollectGarbage*
    - v8::internal::MarkCompact*
    - v8::internal::ConcurrentMarking*
    - v8::internal::IncrementalMarking*
    - v8::internal::Sweeper*
    - v8::internal::ArrayBufferSweeper*
    - v8::internal::PageEvacuationJob::*
    - v8::internal::PointersUpdatingJob::*
    - v8::internal::MemoryAllocator::Unmapper*
    - js::gc::GCRuntime::collect*
    - runtime.gcBgMarkWorker*
    - runtime.gcAssistAlloc*
    - runtime.gcDrain*
    - runtime.gcStart*
    - runtime.bgsweep
    - runtime.bgscavenge
    - runtime.gcMark*
    - runtime.sweepone
    - runtime.(*sweepLocked).sweep
    - G1CollectedHeap::do_collection*
    - G1ParScanThreadState::*
    - G1CMTask::*
    - PSParallelCompact::*
    - GCTaskThread::run*
    - ConcurrentGCThread::run*
    - GangWorker::*
    - GenCollectedHeap::do_collection*
    - gc_collect_main

- pair: GCCC
  covers_kernel: true
  within: ["libjvm*"]
  functions:
    - WorkerThread::run*
    - VM_G1*
    - VM_GenCollect*
    - VM_Serial*
    - VM_Parallel*
    - VM_Shenandoah*
    - VM_Z*
    - VM_GC_*

# V8 compiles on the threads that run JavaScript too, and HotSpot only on threads of its own.
- pair: JIT
  covers_kernel: true
  functions:
    - v8::internal::compiler::*
    - v8::internal::maglev::*
    - v8::internal::baseline::*
    - v8::internal::Compiler::*
    - v8::internal::OptimizingCompile*
    - v8::internal::OptimizedCompilationJob::*
    - v8::internal::interpreter::BytecodeGenerator::*
    - v8::internal::Deoptimizer::*
    - v8::internal::RegExpCompiler::*
    - v8::internal::RegExpImpl::Compile*
    - v8::internal::wasm::*Compil*
    - CompileBroker::*
    - C2Compiler::*
    - Compile::Compile
    - Deoptimization::*
    - NMethodSweeper::*

- pair: JS_Parsing
  functions: ["v8::internal::Parser::*", "v8::internal::PreParser::*", "v8::internal::parsing::*"]

- pair: JS_Builtin
  functions: ["Builtins_*", "Builtin:*", "BytecodeHandler:*"]

- pair: JS
  functions: ["JS:*", "LazyCompile:*", "RegExp:*", "Script:*", "Eval:*"]

- pair: PYTHON
  functions: ["py::*", "_PyEval_EvalFrame*"]

- pair: MEMORY_Allocation
  covers_kernel: true
  functions:
    - malloc
    - calloc
    - realloc
    - reallocarray
    - free
    - cfree
    - memalign
    - posix_memalign
    - aligned_alloc
    - malloc_consolidate
    - malloc_trim
    - sysmalloc
    - systrim
    - "malloc@plt"
    - "calloc@plt"
    - "realloc@plt"
    - "free@plt"
    - "* via malloc"
    - "* via calloc"
    - "* via realloc"
    - "* via free"
    - "*__libc_malloc*"
    - "*__libc_calloc*"
    - "*__libc_realloc*"
    - "*__libc_free*"
    - _int_malloc
    - _int_realloc
    - _int_memalign
    - _int_free*
    - unlink_chunk*
    - tcache_*
    - mmap
    - mmap64
    - __mmap*
    - munmap
    - __munmap
    - mremap
    - madvise
    - brk
    - sbrk
    - __brk
    - operator new*
    - operator delete*
    - je_*
    - _rjem_*
    - mi_malloc*
    - mi_free*
    - _mi_*
    - tc_malloc*
    - tc_free*
    - tcmalloc::*
    - moz_xmalloc
    - "*__rust_alloc*"
    - "*__rust_dealloc"
    - "*__rust_realloc"
    - "*__rdl_*alloc*"
    - alloc::alloc::*
    - alloc::raw_vec::*
    - <alloc::raw_vec::*
    - <alloc::alloc::Global*
    - runtime.mallocgc*
    - PyObject_Malloc
    - _PyObject_Malloc
    - _PyObject_Free
    - PyMem_*
  libraries: ["libjemalloc*", "libtcmalloc*", "libmimalloc*"]
  files: ["*/library/alloc/src/alloc.rs"]

- pair: MEMORY_Copying
  covers_kernel: true
  functions:
    - memcpy
    - memmove
    - memset
    - mempcpy
    - bzero
    - "memcpy@plt"
    - "memmove@plt"
    - "memset@plt"
    - __memcpy*
    - __memmove*
    - __memset*
    - __mempcpy*
    - runtime.memmove
    - runtime.memclr*

- pair: MEMORY
  covers_kernel: true
  functions: [asm_exc_page_fault, exc_page_fault, do_page_fault, handle_mm_fault]

# These locks wait with a condition variable or a sleep, which alone would be Waiting.
- pair: LOCKS
  covers_callees: true
  functions:
    - "[waiting for the GIL]"
    - take_gil
    - PyEval_RestoreThread
    - PyEval_AcquireThread
    - ObjectMonitor::enter*
    - ObjectMonitor::ReenterI
    - ObjectMonitor::reenter*
    - java.util.concurrent.locks.Reentrant*Lock.lock*
    - java.util.concurrent.locks.StampedLock.acquire*
    - parking_lot::raw_*
    - <parking_lot::raw_*
    - absl::Mutex::Lock*
    - sync.(*Mutex).*
    - sync.(*RWMutex).*
    - internal/sync.(*Mutex).*
    - runtime.lock2

- pair: WAITING_Sleep
  covers_kernel: true
  functions:
    - "*nanosleep"
    - "*nanosleep64"
    - "*nanosleep_time64"
    - "*nanosleep@*"
    - usleep
    - __sleep
    - std::this_thread::sleep_*
    - std::thread::sleep*
    - std::thread::functions::sleep*
    - runtime.usleep*
    - time.Sleep
    - java.lang.Thread.sleep*
    - JVM_Sleep*
    - JavaThread::sleep*

- pair: WAITING_Poll
  covers_kernel: true
  functions:
    - epoll_wait
    - epoll_pwait*
    - __GI_epoll_*wait*
    - __poll
    - __GI___poll
    - __libc_poll
    - ppoll
    - __GI_ppoll
    - __select
    - __GI___select
    - pselect
    - __pselect
    - kevent
    - runtime.netpoll
    - runtime.epollwait
    - "*.EpollWait"
    - sun.nio.ch.EPoll.wait
    - sun.nio.ch.EPollArrayWrapper.epollWait
    - sun.nio.ch.Net.poll

# A thread that waits for work or for another thread holds nobody up, so this is not contention.
- pair: WAITING_Condition
  covers_kernel: true
  functions:
    - "*pthread_cond_wait*"
    - "*pthread_cond_timedwait*"
    - "*pthread_cond_clockwait*"
    - "*pthread_barrier_wait*"
    - "*pthread_*join*"
    - sem_wait*
    - sem_timedwait*
    - sem_clockwait*
    - "*__sem_timedwait*"
    - "*__sem_clockwait*"
    - __new_sem_wait*
    - cnd_wait
    - cnd_timedwait
    - "*std::sys::sync::condvar::*wait*"
    - "*std::sys::sync::thread_parking::*::park*"
    - std::thread::park*
    - std::thread::functions::park*
    - "*parking_lot::condvar::Condvar*::wait*"
    - absl::CondVar::Wait*
    - runtime.notesleep
    - runtime.notetsleep*
    - runtime.gopark
    - java.lang.Object.wait*
    - jdk.internal.misc.Unsafe.park
    - sun.misc.Unsafe.park

- pair: LOCKS
  covers_kernel: true
  functions:
    - "*pthread_mutex_*"
    - "*pthread_rwlock_*"
    - "*pthread_spin_*"
    - "*pthread_cond_*"
    - "*lll_lock_*"
    - "*lll_mutex_*"
    - "*lll_unlock_*"
    - sem_post*
    - __new_sem_*
    - mtx_lock
    - mtx_unlock
    - std::mutex::*
    - std::condition_variable::notify*
    - std::sys::sync::mutex::*
    - std::sys::sync::rwlock::*
    - std::sys::sync::condvar::*
    - <std::sys::sync::mutex::*
    - <std::sys::sync::rwlock::*
    - <std::sys::sync::condvar::*
    - absl::Mutex::*
    - runtime.unlock2
    - runtime.semacquire*
    - drop_gil
  # With line tables only, Rust's inline frames have bare names such as `lock`.
  files:
    - "*/library/std/src/sys/sync/mutex/*"
    - "*/library/std/src/sys/sync/rwlock/*"

# With line tables only, a condition variable's frames are told by their file too.
- pair: WAITING_Condition
  covers_kernel: true
  files: ["*/library/std/src/sys/sync/condvar/*", "*/library/std/src/sys/sync/thread_parking/*"]

- pair: NETWORK
  covers_kernel: true
  functions:
    - send
    - sendto
    - sendmsg
    - sendmmsg
    - recv
    - recvfrom
    - recvmsg
    - recvmmsg
    - __libc_send*
    - __libc_recv*
    - __libc_accept*
    - __libc_connect
    - accept4
    - getaddrinfo
    - SSL_read*
    - SSL_write*
    - std::net::tcp::*
    - std::net::udp::*
    - <std::net::tcp::*
    - net.(*netFD).*
    - sock_sendmsg
    - sock_recvmsg
    - sock_read_iter
    - sock_write_iter
    - net_rx_action
    - tcp_sendmsg
    - tcp_recvmsg

- pair: FILE_IO
  functions:
    - __libc_read
    - __libc_write
    - __libc_open*
    - __libc_pread*
    - __libc_pwrite*
    - __GI___libc_read
    - __GI___libc_write
    - __GI___libc_open*
    - __read*nocancel
    - __write*nocancel
    - __open*nocancel
    - __close*
    - open64
    - openat64
    - pread64
    - pwrite64
    - getdents64
    - __getdents*
    - readdir*
    - statx
    - "*fstatat*"
    - fsync
    - fdatasync
    - fopen*
    - fclose
    - fread*
    - fwrite*
    - fgets*
    - fputs*
    - fflush*
    - _IO_*file_*
    - _IO_fread
    - _IO_fwrite
    - __GI__IO_*
    - std::sys::fs::*
    - <std::sys::fs::*
    - std::basic_filebuf*
    - os.(*File).*

# These names are too common to claim outside the C library.
- pair: FILE_IO
  within: ["libc.so*", "libc-*", "libpthread*", "ld-musl*"]
  functions: [read, write, readv, writev, open, openat, close, "pread*", "pwrite*", "lseek*", "stat*", "lstat*", "fstat*"]

- pair: NETWORK
  covers_kernel: true
  within: ["libc.so*", "libc-*", "libpthread*", "ld-musl*"]
  functions: [socket, connect, accept, bind, listen]

- pair: WAITING_Sleep
  covers_kernel: true
  within: ["libc.so*", "libc-*", "libpthread*", "ld-musl*"]
  functions: [sleep, "*pause"]

- pair: WAITING_Poll
  covers_kernel: true
  within: ["libc.so*", "libc-*", "libpthread*", "ld-musl*"]
  functions: [poll, select]

- pair: WAITING
  covers_kernel: true
  within: ["libc.so*", "libc-*", "libpthread*", "ld-musl*"]
  functions: [wait, "*wait3", "*wait4", "*waitpid", "*waitid", "*sigsuspend", "*sigtimedwait*", "*sigwait*"]

# Time in an extension of Python is not the interpreter's, and no faster Python would save it.
- pair: LIBRARY
  libraries: ["*.cpython-*.so", "*.abi3.so"]

- pair: LIBRARY
  fallback: true
  files:
    - /rustc/*
    - /rust/deps/*
    - "*/rustlib/src/*"
    - "*/.cargo/registry/*"
    - /usr/include/*
    - "*/go/src/*"
    - "*/pkg/mod/*"
  functions: ["std::*", "core::*", "alloc::*", "<std::*", "<core::*", "<alloc::*", "__gnu_cxx::*", __rust_try, "runtime.*"]
