//! Whether the reader of a Unix socket has taken what was written.
//!
//! Linux tells through sock_diag(7), as it does to `ss`. The `ioctl` for it needs unsafe code.

use super::stdout::is_reset;
use crate::output::Closed;
use anyhow::{Result, ensure};
use rustix::fd::OwnedFd;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use std::io::stdout;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const AF_UNIX: u8 = 1;
const UDIAG_SHOW_RQLEN: u32 = 0x10;
const UNIX_DIAG_RQLEN: u16 = 4;

/// Stdout, and the means to ask about it.
pub(super) struct UnixSocket {
    kernel: OwnedFd,
    question: Vec<u8>,
}

impl UnixSocket {
    /// Fails if stdout is another kind of socket, or the kernel will not tell.
    pub(super) fn of_stdout() -> Result<Self> {
        let kernel = rustix::net::socket_with(
            AddressFamily::NETLINK,
            SocketType::DGRAM,
            SocketFlags::CLOEXEC,
            Some(netlink::SOCK_DIAG),
        )?;
        let inode = rustix::fs::fstat(stdout())?.st_ino.try_into()?;
        let socket = Self { kernel, question: question(inode) };
        socket.is_empty()?;
        Ok(socket)
    }

    /// It is an error if the reader has left without taking everything.
    pub(super) fn is_taken(&self) -> Result<bool> {
        let is_empty = self.is_empty()?;
        // A reader that leaves also empties the socket, but only after it has reset it.
        if is_reset()? { Err(Closed.into()) } else { Ok(is_empty) }
    }

    fn is_empty(&self) -> Result<bool> {
        let mut answer = [0; 128];
        rustix::net::send(&self.kernel, &self.question, SendFlags::empty())?;
        rustix::net::recv(&self.kernel, &mut answer, RecvFlags::empty())?;
        // After the header and a `unix_diag_msg` comes the one attribute that was asked for.
        let kind = &answer[4..6];
        let attribute = &answer[34..36];
        let unread = &answer[40..44];
        ensure!(
            kind == SOCK_DIAG_BY_FAMILY.to_ne_bytes() && attribute == UNIX_DIAG_RQLEN.to_ne_bytes(),
            "the kernel does not say how much of the output is unread"
        );
        Ok(unread == [0; 4])
    }
}

/// A netlink header, and a `unix_diag_req` for the lengths of one socket's queues.
fn question(inode: u32) -> Vec<u8> {
    let length = 40_u32;
    let sequence_and_port = [0; 8];
    let family = [AF_UNIX, 0, 0, 0];
    let any_state = [0xff; 4];
    let any_cookie = [0xff; 8];
    let fields: [&[u8]; _] = [
        &length.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_port,
        &family,
        &any_state,
        &inode.to_ne_bytes(),
        &UDIAG_SHOW_RQLEN.to_ne_bytes(),
        &any_cookie,
    ];
    fields.concat()
}
