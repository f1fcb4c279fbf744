//! Lets go of the code that only the start needed.
//!
//! The kernel maps a program 64 KB at a time, so reading the settings leaves megabytes resident that
//! no turn uses. What is needed again comes back from the page cache.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::time::Duration;

/// The platforms have connected by then, if they can.
const START_IS_OVER: Duration = Duration::from_secs(1);

/// Once now, so that the start's peak stays low, and once when it is over.
pub(super) fn start_up_code() {
    unmap();
    tokio::spawn(async {
        tokio::time::sleep(START_IS_OVER).await;
        unmap();
    });
}

fn unmap() {
    // SAFETY: the callback has the signature that is asked for, and ignores its data.
    unsafe { libc::dl_iterate_phdr(Some(unmap_constant_segments), std::ptr::null_mut()) };
}

unsafe extern "C" fn unmap_constant_segments(
    object: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a description that is valid during the call, with that many headers.
    let (base, headers) = unsafe {
        let object = &*object;
        (object.dlpi_addr as usize, std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))
    };
    let page = rustix::param::page_size();
    for header in headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
        let start = base + header.p_vaddr as usize;
        let (first, end) = (start.next_multiple_of(page), (start + header.p_memsz as usize) / page * page);
        // SAFETY: these whole pages were never writable, so the file gives the same bytes again.
        unsafe { libc::madvise(first as *mut c_void, end.saturating_sub(first), libc::MADV_DONTNEED) };
    }
    // The program comes first, and the libraries are small.
    1
}
