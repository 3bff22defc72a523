//! A run that a test watches and talks to while it goes on.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, ChildStdout, Command, Output, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::project::Run;

pub struct Background {
    child: Child,
    stdout: BufReader<ChildStdout>,
    said: String,
}

impl Background {
    pub fn start(command: Command) -> Self {
        Self::spawn(command, Stdio::piped())
    }

    /// For a program whose complaints would fill a pipe. It cannot be finished, only dropped.
    pub fn start_quietly(command: Command) -> Self {
        Self::spawn(command, Stdio::null())
    }

    fn spawn(mut command: Command, stderr: Stdio) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, said: String::new() }
    }

    /// Reads on to a line that holds `text`, and returns what follows it there.
    #[track_caller]
    pub fn await_line(&mut self, text: &str) -> String {
        loop {
            let start = self.said.len();
            if self.stdout.read_line(&mut self.said).unwrap() == 0 {
                let stderr = self.child.stderr.take().map(|pipe| std::io::read_to_string(pipe).unwrap());
                panic!("expected {text:?} in:\n{}{}", self.said, stderr.unwrap_or_default());
            }
            if let Some((_, rest)) = self.said[start..].split_once(text) {
                return rest.trim_end().into();
            }
        }
    }

    /// Reads on to the end of a suite, and returns its counts.
    pub fn await_summary(&mut self) -> String {
        self.await_line(" passed, ");
        self.said.lines().last().unwrap().split_once(':').unwrap().0.into()
    }

    pub fn children(&self) -> Vec<(String, i32)> {
        crate::processes::children_of(self.child.id())
    }

    pub fn await_file(&mut self, path: &std::path::Path) {
        self.await_that(|| path.exists());
    }

    #[track_caller]
    pub fn await_that(&mut self, holds: impl Fn() -> bool) {
        while !holds() {
            assert!(self.child.try_wait().unwrap().is_none(), "it ended first");
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn interrupt(self) -> Run {
        self.signal(Signal::INT);
        self.finish()
    }

    pub fn finish(mut self) -> Run {
        self.stdout.read_to_string(&mut self.said).unwrap();
        let mut stderr = vec![];
        self.child.stderr.take().unwrap().read_to_end(&mut stderr).unwrap();
        Output { status: self.child.wait().unwrap(), stdout: self.said.clone().into(), stderr }.into()
    }
}

/// A held cluster would wait for ever after a failed assertion.
impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
