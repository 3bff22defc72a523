//! The control plane's processes. They end with the thread that starts them.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    process::Command,
    sync::{
        Arc,
        mpsc::{Receiver, Sender, channel},
    },
};

use parking_lot::Mutex;

use crate::{
    backend::control_plane::{
        ControlPlane,
        components::{Component, ETCD},
    },
    base::{
        Error, Result,
        error::Cause,
        process::{self, Process},
        suspend, workspace,
    },
    clock::Clock,
};

pub struct Children {
    binaries: PathBuf,
    folder: PathBuf,
    clock: Clock,
    running: Arc<Running>,
    end: Option<Sender<()>>,
}

type Running = Mutex<Vec<(&'static str, Process)>>;

/// They have process groups of their own, which the terminal's Ctrl-Z does not reach.
impl suspend::Follower for Running {
    fn follow(&self, stage: suspend::Stage) {
        for (_, process) in self.lock().iter_mut() {
            process.set_stopped(!matches!(stage, suspend::Stage::Continue));
        }
    }
}

impl Children {
    pub fn new(binaries: PathBuf, folder: PathBuf, clock: Clock) -> Self {
        let running = Arc::<Running>::default();
        suspend::enlist(Arc::<Running>::downgrade(&running));
        Self { binaries, folder, clock, running, end: None }
    }

    /// A channel that closes once the processes have been ended.
    pub fn watch_for_end(&mut self) -> Receiver<()> {
        let (end, ended) = channel();
        self.end = Some(end);
        ended
    }

    /// Does `work` while etcd stands still.
    #[cfg(unix)]
    pub fn with_etcd_stopped(&self, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
        let mut running = self.running.lock();
        let (_, etcd) = running.iter_mut().find(|(name, _)| *name == ETCD).ok_or(io::ErrorKind::NotFound)?;
        // Once reaped, its id may be another process's.
        let pid = etcd.0.try_wait()?.is_none().then(|| Pid::from_child(&etcd.0)).ok_or(io::ErrorKind::NotFound)?;
        kill_process(pid, Signal::STOP)?;
        let stopped = waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let result = stopped.map_err(Into::into).and_then(|_| work());
        kill_process(pid, Signal::CONT)?;
        result
    }

    #[cfg(not(unix))]
    pub fn with_etcd_stopped(&self, _: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn log_path(&self, component: &str) -> PathBuf {
        self.folder.join(format!("{component}.log"))
    }
}

/// Kills every process before waiting for any, so that they exit in parallel.
impl Drop for Children {
    fn drop(&mut self) {
        self.running.lock().iter_mut().for_each(|(_, process)| process.kill());
    }
}

impl ControlPlane for Children {
    fn start(&self, component: &Component) -> Result<()> {
        let program = self.binaries.join(component.name);
        let failed = |error| Error::cluster(format!("cannot start {}: {error}", program.display()));
        let no_clock = |error: io::Error| Error::cluster(error.to_string()).because(Cause::NoVirtualClock);
        let log = File::options().create(true).append(true).open(self.log_path(component.name)).map_err(failed)?;
        let mut command = Command::new(&program);
        // No proxy setting or ETCD_* variable of the user's may reach them.
        command.args(&component.flags).current_dir(&self.folder).env_clear().envs(component.environment.clone());
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        process::tether(command.stdout(log.try_clone().map_err(failed)?).stderr(log));
        let _unsuspended = suspend::defer();
        let process = match self.clock.warp() {
            Some(warp) if component.follows_clock => Process(warp.spawn(&mut command).map_err(no_clock)?),
            warp => {
                let process = Process(command.spawn().map_err(failed)?);
                warp.map_or(Ok(()), |warp| warp.observe(process.0.id())).map_err(no_clock)?;
                process
            }
        };
        self.running.lock().push((component.name, process));
        Ok(())
    }

    fn stop(&self, component: &str) -> Result<()> {
        for (_, process) in self.running.lock().extract_if(.., |(name, _)| *name == component) {
            if let Some(warp) = self.clock.warp() {
                warp.forget(process.0.id());
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        // Check for a full disk first: the logs are on the same disk, so they could not report it.
        workspace::check_room(&self.folder)?;
        for (component, process) in self.running.lock().iter_mut() {
            if let Ok(Some(status)) = process.0.try_wait() {
                return Err(Error::cluster(format!("{component} died ({status})"))
                    .detail("the end of its log", process::last_lines(&self.log(component))));
            }
        }
        Ok(())
    }

    fn log(&self, component: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path(component)).unwrap_or_default()).into_owned()
    }
}
