//! Ctrl-C, SIGTERM and SIGHUP, as calls; and Ctrl-Z.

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
struct Signals([tokio::signal::unix::Signal; 4]);

#[cfg(unix)]
impl Signals {
    fn register() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let [interrupt, terminate, hangup, suspend] = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
            SignalKind::from_raw(libc::SIGTSTP),
        ]
        .map(signal);
        Ok(Self([interrupt?, terminate?, hangup?, suspend?]))
    }

    /// Returns at a request to end.
    async fn next(&mut self) {
        use rustix::process::{Signal, getpid, kill_process};
        let [interrupt, terminate, hangup, suspend] = &mut self.0;
        loop {
            tokio::select! {
                _ = interrupt.recv() => return,
                _ = terminate.recv() => return,
                _ = hangup.recv() => return,
                _ = suspend.recv() => crate::base::suspend::suspend(|| {
                    let _ = kill_process(getpid(), Signal::STOP);
                    // Another thread may be the one to take the signal, and this one then stops a moment later.
                    std::thread::sleep(Duration::from_millis(50));
                }),
            }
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
