//! A proxy that lets a chosen number of scripts through to Redis, so that a test can kill a client
//! between any two.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread;

pub(crate) struct Turnstile {
    pub url: String,
    /// How many more scripts may pass. It is negative once one has been held back.
    left: Arc<AtomicI64>,
}

impl Turnstile {
    /// Starts forwarding to this port of 127.0.0.1.
    pub(crate) fn start(port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let left = Arc::new(AtomicI64::new(0));
        let shared = left.clone();
        thread::spawn(move || {
            for client in listener.incoming() {
                let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
                let left = shared.clone();
                thread::spawn(move || forward(&client.unwrap(), &server, &left));
            }
        });
        Self { url, left }
    }

    pub(crate) fn allow(&self, scripts: i64) {
        self.left.store(scripts, SeqCst);
    }

    pub(crate) fn has_held_one_back(&self) -> bool {
        self.left.load(SeqCst) < 0
    }
}

fn forward(mut client: &TcpStream, mut server: &TcpStream, left: &AtomicI64) {
    thread::scope(|scope| {
        scope.spawn(move || io::copy(&mut server, &mut client));
        let mut buffer = vec![0; 64 * 1024];
        let mut is_open = true;
        while let Ok(size @ 1..) = client.read(&mut buffer) {
            let bytes = &buffer[..size];
            let is_script = bytes.windows(6).any(|it| it == b"\r\nEVAL");
            if is_open && is_script {
                is_open = left.fetch_sub(1, SeqCst) > 0;
            }
            if is_open {
                server.write_all(bytes).unwrap();
            }
        }
        server.shutdown(Shutdown::Both).ok();
    });
}
