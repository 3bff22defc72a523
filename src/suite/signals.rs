//! Ctrl-C, SIGTERM and SIGHUP, as calls.

use std::{
    io,
    time::{Duration, Instant},
};

/// `timeout`, and runners like it, signal both the process and its group. That is one request, not two.
const ECHO: Duration = Duration::from_millis(100);

/// Calls `on_signal` from a thread of its own, with how many signals have come so far.
pub fn listen(on_signal: impl Fn(usize) + Send + 'static) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    // Registered before this returns, so that no signal finds the default handler.
    let mut signals = runtime.block_on(async { Signals::register() })?;
    let listen = async move {
        signals.next().await;
        let first = Instant::now();
        on_signal(1);
        for count in 2.. {
            signals.next().await;
            while first.elapsed() < ECHO {
                signals.next().await;
            }
            on_signal(count);
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(listen)).map(drop)
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    fn register() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn register() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
