//! Hands the channel to a recorder, which can then read it even if the program exits at once.

use std::ffi::CStr;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use crate::channel::{VARIABLE, socket_name};

/// 0 if there is none.
pub fn launching_recorder() -> u64 {
    // SAFETY: getenv gives null or a C string. Rust's own would take a lock that forks can orphan.
    let value = unsafe { libc::getenv(VARIABLE.as_ptr()).as_ref().map(|it| CStr::from_ptr(it)) };
    value.and_then(|value| value.to_str().ok()?.parse().ok()).unwrap_or(0)
}

/// Never waits. `None` if the recorder is gone, or too far behind.
pub fn send(file: &File, recorder: u64) -> Option<()> {
    #[repr(C)]
    struct Rights {
        header: libc::cmsghdr,
        fd: libc::c_int,
    }

    let name = socket_name(recorder);
    // SAFETY: zeros are valid for these C structs, each pointer is to a live value whose size the
    // call is told, and the new socket is ours.
    unsafe {
        let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        let fd = libc::socket(libc::AF_UNIX, kind, 0);
        let _socket = OwnedFd::from_raw_fd((fd >= 0).then_some(fd)?);
        let mut address: libc::sockaddr_un = std::mem::zeroed();
        address.sun_family = libc::AF_UNIX as _;
        address.sun_path[1..].iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte as _);
        let len = size_of::<libc::sa_family_t>() + 1 + name.len();
        (libc::connect(fd, (&raw const address).cast(), len as _) == 0).then_some(())?;

        // Any user can take the name of a recorder that has ended.
        let mut peer = libc::ucred { pid: 0, uid: libc::uid_t::MAX, gid: 0 };
        let mut len = size_of::<libc::ucred>() as libc::socklen_t;
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut len);
        [0, libc::geteuid()].contains(&peer.uid).then_some(())?;

        let mut rights = Rights { header: std::mem::zeroed(), fd: file.as_raw_fd() };
        rights.header.cmsg_len = libc::CMSG_LEN(size_of::<libc::c_int>() as _) as _;
        (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        let mut byte = 0u8;
        let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        let mut message: libc::msghdr = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
        message.msg_control = (&raw mut rights).cast();
        message.msg_controllen = size_of::<Rights>() as _;
        (libc::sendmsg(fd, &message, libc::MSG_NOSIGNAL) == 1).then_some(())
    }
}
