use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::Mutex;

/// Below the ports that the kernel hands to outgoing connections, so that none of those can take
/// a port before its server binds it, or while the server restarts.
const PORTS: Range<u16> = 16_384..32_768;
const BLOCK: u16 = 16;

/// A loopback port that nothing listens on, and that no other running test process is given.
pub fn free_port() -> u16 {
    static UNUSED: Mutex<Range<u16>> = Mutex::new(0..0);
    let mut unused = UNUSED.lock().unwrap();
    loop {
        match unused.next() {
            Some(port) if is_free(port) => return port,
            Some(_) => {}
            None => *unused = claim_block(),
        }
    }
}

pub(crate) fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}

/// A UDP socket on a block's first port is a lock that the kernel lifts when the process ends.
fn claim_block() -> Range<u16> {
    let claim = |first| Some((first, UdpSocket::bind((Ipv4Addr::LOCALHOST, first)).ok()?));
    let (first, lock) = PORTS.step_by(BLOCK.into()).find_map(claim).expect("a free block of ports");
    std::mem::forget(lock);
    first..first + BLOCK
}
