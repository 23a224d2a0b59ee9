use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::free_port;

/// A TCP proxy in front of a loopback port, to stage the faults of a network.
pub struct Proxy {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    links: Vec<Weak<Link>>,
    refusing: bool,
    stopped: bool,
    delay: Duration,
    /// How long each byte of a reply takes.
    byte_time: Duration,
}

struct Link {
    client: End,
    server: End,
}

struct End {
    stream: TcpStream,
    /// What this end sends is lost, its goodbye included.
    muted: AtomicBool,
}

impl Proxy {
    /// Starts forwarding to `target` on 127.0.0.1, on threads of its own.
    pub fn start(target: u16) -> Self {
        let proxy = Self { port: free_port(), state: Arc::default() };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, proxy.port)).expect("a free port");
        let shared = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                // Held until the link is listed, so that no fault misses a live connection.
                let mut state = shared.lock().unwrap();
                if state.stopped {
                    break;
                }
                if !state.refusing
                    && let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, target))
                {
                    state.links.retain(|link| link.strong_count() > 0);
                    state.links.push(Link::open(client, server, shared.clone()));
                }
            }
        });
        proxy
    }

    /// The port to connect to instead of the target's.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Closes the present connections. New ones work.
    pub fn cut(&self) {
        self.each_link(Link::close);
    }

    /// Silences the present connections both ways, without closing them. New ones work.
    pub fn black_hole(&self) {
        self.each_link(|link| {
            link.client.muted.store(true, SeqCst);
            link.server.muted.store(true, SeqCst);
        });
    }

    /// Loses the replies on the present connections, while requests still arrive. New ones work.
    pub fn drop_replies(&self) {
        self.each_link(|link| link.server.muted.store(true, SeqCst));
    }

    /// While on, closes each new connection at once. The present ones go on.
    pub fn refuse(&self, on: bool) {
        self.state().refusing = on;
    }

    /// Holds back each reply for this long, on every connection. Zero ends it.
    pub fn delay(&self, delay: Duration) {
        self.state().delay = delay;
    }

    /// Lets each connection's replies pass at no more than this many bytes a second.
    pub fn throttle(&self, bytes_per_second: u32) {
        self.state().byte_time = Duration::from_secs(1) / bytes_per_second;
    }

    fn each_link(&self, act: impl Fn(&Link)) {
        for link in self.state().links.iter().filter_map(Weak::upgrade) {
            act(&link);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state().stopped = true;
        self.cut();
        // Wakes the accepting thread, so that it can end.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Link {
    fn open(client: TcpStream, server: TcpStream, state: Arc<Mutex<State>>) -> Weak<Self> {
        let [client, server] = [client, server].map(|stream| {
            let _ = stream.set_nodelay(true);
            End { stream, muted: AtomicBool::new(false) }
        });
        let link = Arc::new(Self { client, server });
        let up = link.clone();
        thread::spawn(move || up.pump(&up.client, &up.server, |_| Duration::ZERO));
        let down = link.clone();
        let delay = move |bytes: usize| {
            // A pause before the next read narrows the link.
            let byte_time = state.lock().unwrap().byte_time;
            thread::sleep(byte_time * bytes as u32);
            state.lock().unwrap().delay
        };
        thread::spawn(move || down.pump(&down.server, &down.client, delay));
        Arc::downgrade(&link)
    }

    /// `delay` is given the size of each read, and says how long to hold it back.
    fn pump(&self, from: &End, to: &End, delay: impl Fn(usize) -> Duration + Send) {
        // Reading goes on while bytes are held back, or a delay would also narrow the link.
        let (hold, held) = mpsc::sync_channel(256);
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut buffer = vec![0; 64 * 1024];
                while let Ok(size @ 1..) = (&from.stream).read(&mut buffer) {
                    let delay = delay(size);
                    if hold.send((Instant::now() + delay, buffer[..size].to_vec())).is_err() {
                        break;
                    }
                }
            });
            for (until, bytes) in held {
                thread::sleep(until.saturating_duration_since(Instant::now()));
                if !from.muted.load(SeqCst) && (&to.stream).write_all(&bytes).is_err() {
                    break;
                }
            }
            if !from.muted.load(SeqCst) {
                self.close();
            }
        });
    }

    fn close(&self) {
        for end in [&self.client, &self.server] {
            let _ = end.stream.shutdown(Shutdown::Both);
        }
    }
}
