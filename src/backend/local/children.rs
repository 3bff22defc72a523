//! The control plane's processes.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    process::Command,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use crate::{
    backend::control_plane::{
        Host,
        components::{Component, ETCD},
        no_virtual_clock,
    },
    base::{
        Error, Result,
        process::{self, Parent, Process},
        suspend, workspace,
    },
    clock::Warp,
};

pub struct Children {
    binaries: PathBuf,
    folder: PathBuf,
    warp: Option<Arc<Warp>>,
    running: Arc<Running>,
    parent: Parent,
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
    pub fn new(binaries: PathBuf, folder: PathBuf, warp: Option<Arc<Warp>>) -> Result<Self> {
        let parent = Parent::new().map_err(|error| Error::cluster(format!("cannot start a thread: {error}")))?;
        let running = Arc::<Running>::default();
        suspend::enlist(Arc::<Running>::downgrade(&running));
        Ok(Self { binaries, folder, warp, running, parent })
    }

    pub fn etcd(&self) -> EtcdProcess {
        EtcdProcess(Arc::downgrade(&self.running))
    }

    fn log_path(&self, component: &str) -> PathBuf {
        self.folder.join(format!("{component}.log"))
    }
}

#[cfg_attr(not(unix), allow(dead_code, reason = "only Unix can stop a process"))]
pub struct EtcdProcess(Weak<Running>);

impl EtcdProcess {
    #[cfg(unix)]
    pub fn while_stopped(&self, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
        let running = self.0.upgrade().ok_or(io::ErrorKind::NotFound)?;
        let mut running = running.lock();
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
    pub fn while_stopped(&self, _: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Kills every process before waiting for any, so that they exit in parallel.
impl Drop for Children {
    fn drop(&mut self) {
        self.running.lock().iter_mut().for_each(|(_, process)| process.kill());
    }
}

impl Host for Children {
    fn start(&self, component: &Component) -> Result<()> {
        let program = self.binaries.join(component.name);
        let failed = |error| Error::cluster(format!("cannot start {}: {error}", program.display()));
        let log = File::options().create(true).append(true).open(self.log_path(component.name)).map_err(failed)?;
        let mut command = Command::new(&program);
        // No proxy setting or ETCD_* variable of the user's may reach them.
        command.args(&component.flags).current_dir(&self.folder).env_clear().envs(component.environment.clone());
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        process::tether(command.stdout(log.try_clone().map_err(failed)?).stderr(log));
        let _unsuspended = suspend::defer();
        let process = match self.warp() {
            Some(warp) if component.follows_clock => {
                self.parent.spawn(move || warp.spawn(&mut command)).map_err(no_virtual_clock)?
            }
            warp => {
                let process = self.parent.spawn(move || command.spawn()).map_err(failed)?;
                warp.map_or(Ok(()), |warp| warp.observe(process.0.id())).map_err(no_virtual_clock)?;
                process
            }
        };
        self.running.lock().push((component.name, process));
        Ok(())
    }

    fn stop(&self, component: &str) -> Result<()> {
        for (_, process) in self.running.lock().extract_if(.., |(name, _)| *name == component) {
            if let Some(warp) = &self.warp {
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

    fn clear_log(&self, component: &str) {
        // The component appends, so it goes on at the new end.
        let _ = File::create(self.log_path(component));
    }

    fn memory(&self) -> Option<u64> {
        let resident = |(_, process): &(_, Process)| {
            let status = fs::read_to_string(format!("/proc/{}/status", process.0.id())).ok()?;
            Some(status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
        };
        self.running.lock().iter().map(resident).sum()
    }

    fn warp(&self) -> Option<Arc<Warp>> {
        self.warp.clone()
    }
}
