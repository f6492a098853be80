//! Shows a Rust program's own allocator to `flamewatch record --memory`.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Wraps an allocator that is linked into the program, whose calls the recorder cannot otherwise
/// see. Outside a recording of memory, it only passes each call on.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: flamewatch_annotate::Sampled<std::alloc::System> =
///     flamewatch_annotate::Sampled(std::alloc::System);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampled<A>(pub A);

/// The functions of the preloaded hook. It counts nothing between `enter` and `leave`, so an
/// allocator that calls `malloc` or `mmap` is not counted twice.
struct Hook {
    enter: extern "C" fn() -> u64,
    leave: extern "C" fn(u64, *mut u8, usize),
    forget: extern "C" fn(*mut u8),
}

static HOOK: OnceLock<Option<Hook>> = OnceLock::new();

#[inline]
fn hook() -> Option<&'static Hook> {
    HOOK.get().map_or_else(find_hook, Option::as_ref)
}

/// It never waits, since the search may itself allocate.
#[cold]
fn find_hook() -> Option<&'static Hook> {
    static IS_SOUGHT: AtomicBool = AtomicBool::new(false);
    if IS_SOUGHT.swap(true, Relaxed) {
        return None;
    }
    HOOK.get_or_init(Hook::find).as_ref()
}

impl Hook {
    #[cfg(target_os = "linux")]
    fn find() -> Option<Self> {
        /// # Safety
        /// `F` must be the type of the function of this name.
        unsafe fn function<F>(name: &std::ffi::CStr) -> Option<F> {
            // SAFETY: the name is a C string, and the caller vouches for the type.
            unsafe {
                let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
                libc::dlerror();
                (!address.is_null()).then(|| std::mem::transmute_copy(&address))
            }
        }
        // SAFETY: the hook defines them with the types of the fields.
        unsafe {
            Some(Self {
                enter: function(c"flamewatch_heap_enter")?,
                leave: function(c"flamewatch_heap_leave")?,
                forget: function(c"flamewatch_heap_forget")?,
            })
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn find() -> Option<Self> {
        None
    }
}

/// `old` is forgotten first, since another thread may get its address at once.
#[inline]
fn counted(old: Option<*mut u8>, size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let Some(hook) = hook() else { return allocate() };
    old.inspect(|&old| (hook.forget)(old));
    let before = (hook.enter)();
    let address = allocate();
    (hook.leave)(before, address, size);
    address
}

// SAFETY: each call is passed on as it is, and the hook never touches a block.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Sampled<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the inner allocator's contract.
        counted(None, layout.size(), || unsafe { self.0.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        counted(None, layout.size(), || unsafe { self.0.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        counted(Some(old), size, || unsafe { self.0.realloc(old, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        hook().inspect(|hook| (hook.forget)(address));
        // SAFETY: as above.
        unsafe { self.0.dealloc(address, layout) }
    }
}
