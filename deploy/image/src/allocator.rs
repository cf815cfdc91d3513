//! Each program keeps the allocator that it has when built alone: mimalloc for the webhook, and glibc's for the others.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use mimalloc::MiMalloc;

unsafe extern "C" {
    /// The file name in `argv[0]`. Unlike `std::env::args`, reading it allocates nothing.
    static program_invocation_short_name: *const c_char;
}

static IS_WEBHOOK: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: glibc points it at a C string before any of our code runs, and nothing changes it.
    let name = unsafe { CStr::from_ptr(program_invocation_short_name) };
    name.to_bytes() == crate::WEBHOOK.as_bytes()
});

pub(crate) struct ByProgram;

// SAFETY: the choice is made before the first block is given out and never changes, so each block goes back to the
// allocator that it came from.
unsafe impl GlobalAlloc for ByProgram {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { if *IS_WEBHOOK { MiMalloc.alloc(layout) } else { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { if *IS_WEBHOOK { MiMalloc.alloc_zeroed(layout) } else { System.alloc_zeroed(layout) } }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            if *IS_WEBHOOK {
                MiMalloc.realloc(block, layout, size)
            } else {
                System.realloc(block, layout, size)
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { if *IS_WEBHOOK { MiMalloc.dealloc(block, layout) } else { System.dealloc(block, layout) } }
    }
}
