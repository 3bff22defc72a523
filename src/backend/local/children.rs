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

use super::StartError;
use crate::{
    backend::control_plane::{ControlPlane, components::ETCD},
    base::{
        Error, Result,
        process::{self, Process},
        suspend, workspace,
    },
    clock::Warp,
};

pub struct Children {
    binaries: PathBuf,
    folder: PathBuf,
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
    pub fn new(binaries: PathBuf, folder: PathBuf) -> Self {
        let running = Arc::<Running>::default();
        suspend::enlist(Arc::<Running>::downgrade(&running));
        Self { binaries, folder, running, end: None }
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

    pub(super) fn start(
        &self,
        component: &'static str,
        flags: Vec<String>,
        environment: Vec<(&str, &str)>,
        warp: Option<&Warp>,
    ) -> Result<(), StartError> {
        let program = self.binaries.join(component);
        let failed = |error| Error::cluster(format!("cannot start {}: {error}", program.display()));
        let log = File::create(self.log_path(component)).map_err(failed)?;
        let mut command = Command::new(&program);
        // No proxy setting or ETCD_* variable of the user's may reach them.
        command.args(flags).current_dir(&self.folder).env_clear().envs(environment);
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        process::tether(command.stdout(log.try_clone().map_err(failed)?).stderr(log));
        let _unsuspended = suspend::defer();
        let process = match warp {
            // etcd keeps real time: its leases and elections are no part of what is tested.
            Some(warp) if component == ETCD => {
                let process = Process(command.spawn().map_err(failed)?);
                warp.observe(process.0.id()).map_err(StartError::NoWarp)?;
                process
            }
            Some(warp) => Process(warp.spawn(&mut command).map_err(StartError::NoWarp)?),
            None => Process(command.spawn().map_err(failed)?),
        };
        self.running.lock().push((component, process));
        Ok(())
    }
}

/// All at once, so that the kernel frees their memory side by side.
impl Drop for Children {
    fn drop(&mut self) {
        self.running.lock().iter_mut().for_each(|(_, process)| process.kill());
    }
}

impl ControlPlane for Children {
    fn check(&self) -> Result<()> {
        // Their logs could not tell of it: they are in the same folder.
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
