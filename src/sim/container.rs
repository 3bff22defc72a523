//! The life of one simulated container.

use std::time::Duration;

use serde_json::Value;

use super::probe::Probe;
use crate::{
    k8s::Json,
    spec::behaviour::{Behaviour, ContainerFate},
};

/// How long a container takes to be created.
pub const START_DELAY: Duration = Duration::from_secs(1);
const INIT_RUNTIME: Duration = Duration::from_secs(1);
const JOB_RUNTIME: Duration = Duration::from_secs(5);
const CRASH_RUNTIME: Duration = Duration::from_secs(1);
const STOP_DELAY: Duration = Duration::from_millis(300);
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A container that ran this long has its crash back-off reset.
const BACKOFF_RESET: Duration = Duration::from_secs(600);

pub const KILLED: i64 = 137;
pub const LOST: i64 = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Init,
    Sidecar,
    Main,
    /// A main container of a Job's pod.
    Batch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    pub code: i64,
    pub started: Duration,
    pub finished: Duration,
}

/// What a running container will do, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Course {
    pub started: Duration,
    ready_from: Option<Duration>,
    ready_until: Option<Duration>,
    exit: Option<(Duration, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Not started yet, for example because an init container is still running.
    Blocked,
    Creating {
        until: Duration,
    },
    /// The first failure is reported as such, and as a back-off from `until`.
    PullFailed {
        until: Duration,
    },
    Running(Course),
    /// Just ended, and to be restarted: shown as terminated for a moment, then as backing off.
    BackingOff {
        exit: Exit,
        until: Duration,
    },
    Ended(Exit),
}

/// The state of a running container whose processes are frozen.
#[derive(Clone, Copy)]
struct Hang {
    since: Duration,
    unready_from: Option<Duration>,
    /// When the kubelet sends SIGTERM, which has no effect yet, and when it sends SIGKILL.
    stop: Option<(Duration, Duration)>,
}

pub struct Container {
    pub spec: Value,
    pub role: Role,
    pub state: State,
    pub restarts: i64,
    pub last_exit: Option<Exit>,
    hang: Option<Hang>,
    restart_policy: String,
    backoff: Duration,
    told: Option<(ContainerFate, Option<Duration>)>,
    /// What it was doing when its pod was captured, and goes on doing unless told otherwise.
    captured: Option<ContainerFate>,
}

impl Container {
    pub fn new(spec: &Value, role: Role, restart_policy: &str) -> Self {
        let restart_policy = match (role, restart_policy) {
            (Role::Sidecar, _) => "Always",
            (Role::Init, "Always") => "OnFailure",
            (_, policy) => policy,
        };
        Self {
            spec: spec.clone(),
            role,
            state: State::Blocked,
            restarts: 0,
            last_exit: None,
            hang: None,
            restart_policy: restart_policy.into(),
            backoff: Duration::ZERO,
            told: None,
            captured: None,
        }
    }

    /// Restores the captured state, skipping start-up delays.
    pub fn resume(&mut self, state: ContainerFate, now: Duration) {
        if self.role == Role::Init {
            self.state = State::Ended(Exit { code: 0, started: now, finished: now });
            return;
        }
        self.captured = Some(if self.role == Role::Sidecar { ContainerFate::Running } else { state });
        self.obey(&[], now);
        self.start(now);
    }

    /// Applies the last behaviour that matches its image. For a running container, it takes effect from `now`.
    pub fn obey(&mut self, behaviours: &[Behaviour], now: Duration) {
        let rule = behaviours.iter().rev().find(|rule| rule.image.matches(self.spec["image"].text()));
        let told = rule.map(|rule| (rule.fate, rule.after)).or(self.captured.map(|state| (state, None)));
        if told == std::mem::replace(&mut self.told, told) {
            return;
        }
        match self.state {
            State::Running(course) => self.state = State::Running(self.plan(course.started, now, self.is_ready(now))),
            State::PullFailed { .. } => self.state = State::Creating { until: now + START_DELAY },
            _ => {}
        }
    }

    fn probe_delay(&self, probe: &str) -> Duration {
        if self.captured.is_some() && self.last_exit.is_none() {
            return Duration::ZERO;
        }
        Duration::from_secs(self.spec[probe]["initialDelaySeconds"].int().unsigned_abs())
    }

    fn plan(&self, started: Duration, from: Duration, ready_now: bool) -> Course {
        let (fate, after) = self.told.map_or((None, None), |(fate, after)| (Some(fate), after));
        let probed = started + self.probe_delay("readinessProbe").max(self.probe_delay("startupProbe"));
        let at = |default| from + after.unwrap_or(default);
        let mut course = Course { started, ready_from: Some(probed), ready_until: None, exit: None };
        match fate {
            Some(ContainerFate::Ready) if after.is_some() && !ready_now => course.ready_from = Some(at(Duration::ZERO)),
            Some(ContainerFate::NeverReady) => course.ready_until = Some(at(Duration::ZERO)),
            Some(ContainerFate::CrashLoop) => {
                course.ready_until = Some(at(Duration::ZERO));
                course.exit = Some((at(CRASH_RUNTIME), 1));
            }
            Some(ContainerFate::Complete) => course.exit = Some((at(JOB_RUNTIME), 0)),
            Some(ContainerFate::Fail) => course.exit = Some((at(JOB_RUNTIME), 1)),
            _ => {}
        }
        let natural_runtime = match self.role {
            Role::Init => Some(INIT_RUNTIME),
            Role::Batch => Some(JOB_RUNTIME),
            Role::Main | Role::Sidecar => None,
        };
        let goes_on = fate == Some(ContainerFate::Running) || (fate.is_some() && fate == self.captured);
        if course.exit.is_none() && !goes_on {
            course.exit = natural_runtime.map(|runtime| (from.max(started + runtime), 0));
        }
        course
    }

    /// When the state itself next changes.
    pub fn next_transition(&self) -> Option<Duration> {
        match self.state {
            State::Creating { until } | State::BackingOff { until, .. } => Some(until),
            State::Running(_) if let Some(hang) = self.hang => hang.stop.map(|(_, killed)| killed),
            State::Running(course) => course.exit.map(|(at, _)| at),
            State::Blocked | State::PullFailed { .. } | State::Ended(_) => None,
        }
    }

    /// When its status next changes.
    pub fn next_change(&self, now: Duration) -> Option<Duration> {
        let within_state = match self.state {
            State::Running(course) => {
                [course.ready_from, course.ready_until, Some(course.started + self.probe_delay("startupProbe"))]
            }
            State::PullFailed { until } => [Some(until), None, None],
            State::BackingOff { exit, .. } => [Some(exit.finished + START_DELAY), None, None],
            _ => [None; 3],
        };
        within_state
            .into_iter()
            .chain([self.hang.and_then(|hang| hang.unready_from)])
            .flatten()
            .filter(|time| *time > now)
            .chain(self.next_transition())
            .min()
    }

    /// Makes the transition that is due at `time`.
    pub fn transition(&mut self, time: Duration, may_restart: bool) {
        match self.state {
            State::Running(_) if self.hang.is_some() => self.exit(time, KILLED, may_restart),
            State::Running(Course { exit: Some((_, code)), .. }) => self.exit(time, code, may_restart),
            State::BackingOff { exit, .. } => {
                self.last_exit = Some(exit);
                self.start(time);
            }
            _ => self.start(time),
        }
    }

    fn start(&mut self, time: Duration) {
        if let Some((ContainerFate::ImagePullError, _)) = self.told {
            self.state = State::PullFailed { until: time + FIRST_BACKOFF };
            return;
        }
        self.restarts += i64::from(self.last_exit.is_some());
        self.state = State::Running(self.plan(time, time, false));
    }

    /// Ends a running container at `time`.
    pub fn exit(&mut self, time: Duration, code: i64, may_restart: bool) {
        let State::Running(course) = self.state else { return };
        self.hang = None;
        let exit = Exit { code, started: course.started, finished: time };
        let restarts = self.restart_policy == "Always" || (self.restart_policy == "OnFailure" && code != 0);
        if !(restarts && may_restart) {
            self.state = State::Ended(exit);
            return;
        }
        if time.saturating_sub(course.started) >= BACKOFF_RESET {
            self.backoff = Duration::ZERO;
        }
        // The first restart is immediate; later ones wait 10 s, 20 s, and so on.
        self.state = State::BackingOff { exit, until: time + self.backoff.max(START_DELAY) };
        self.backoff = (self.backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
    }

    /// A kubelet keeps its back-off in memory only.
    pub fn forget_backoff(&mut self, now: Duration) {
        self.backoff = Duration::ZERO;
        if let State::BackingOff { until, .. } = &mut self.state {
            *until = (*until).min(now + START_DELAY);
        }
    }

    /// A new image on a live pod restarts the container, whatever the restart policy.
    pub fn replace(&mut self, spec: &Value, now: Duration) {
        self.spec = spec.clone();
        (self.captured, self.hang) = (None, None);
        self.last_exit = match self.state {
            State::Blocked | State::Ended(_) => return,
            State::Running(course) => Some(Exit { code: 0, started: course.started, finished: now }),
            State::BackingOff { exit, .. } => Some(exit),
            State::Creating { .. } | State::PullFailed { .. } => self.last_exit,
        };
        self.state = State::Creating { until: now + START_DELAY };
    }

    /// Asks the container to end. It does so promptly after any preStop sleep, or is killed at `grace`.
    pub fn stop(&mut self, now: Duration, grace: Duration) {
        let hook = Duration::from_secs(self.spec["lifecycle"]["preStop"]["sleep"]["seconds"].int().unsigned_abs());
        if let Some(hang) = &mut self.hang {
            hang.stop =
                Some(hang.stop.map_or((now, now + grace), |(asked, killed)| (asked.min(now), killed.min(now + grace))));
        }
        let end = if hook > grace { (now + grace, KILLED) } else { (now + hook + STOP_DELAY, 0) };
        self.state = match self.state {
            State::Running(course) => {
                State::Running(Course { exit: Some(course.exit.map_or(end, |exit| exit.min(end))), ..course })
            }
            State::BackingOff { exit, .. } | State::Ended(exit) => State::Ended(exit),
            _ => State::Blocked,
        };
    }

    /// Freezes the container's processes at `now`. `grace` is its pod's termination grace period.
    pub fn hang(&mut self, now: Duration, grace: Duration) {
        let State::Running(course) = self.state else { return };
        let fails_at = |probe: &str| Probe::of(&self.spec[probe], course.started).map(|probe| probe.fails_at(now));
        let grace =
            self.spec["livenessProbe"]["terminationGracePeriodSeconds"].as_u64().map_or(grace, Duration::from_secs);
        let stop = fails_at("livenessProbe").map(|failed| (failed, failed + grace));
        // A container that is not ready yet cannot pass its first probe.
        let unready_from = fails_at("readinessProbe").map(|failed| if self.is_ready(now) { failed } else { now });
        self.hang.get_or_insert(Hang { since: now, unready_from, stop });
    }

    pub fn end_hang(&mut self, now: Duration) {
        let (Some(hang), State::Running(course)) = (self.hang.take(), &mut self.state) else { return };
        course.exit = match hang.stop {
            Some((asked, _)) if asked <= now => Some((now + STOP_DELAY, 0)),
            _ => course.exit.map(|(at, code)| (at + (now - hang.since), code)),
        };
        if hang.unready_from.is_some_and(|from| from <= now) {
            course.ready_from =
                Probe::of(&self.spec["readinessProbe"], course.started).map(|probe| probe.passes_at(now));
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    pub fn is_started(&self, now: Duration) -> bool {
        matches!(self.state, State::Running(course) if now >= course.started + self.probe_delay("startupProbe"))
    }

    pub fn is_ready(&self, now: Duration) -> bool {
        match self.state {
            _ if self.role == Role::Init => self.exit_code() == Some(0),
            _ if self.hang.and_then(|hang| hang.unready_from).is_some_and(|from| now >= from) => false,
            State::Running(course) => {
                course.ready_from.is_some_and(|from| now >= from) && course.ready_until.is_none_or(|until| now < until)
            }
            _ => false,
        }
    }

    /// Set once the container has ended for good.
    pub fn exit_code(&self) -> Option<i64> {
        match self.state {
            State::Ended(exit) => Some(exit.code),
            _ => None,
        }
    }

    pub fn has_run(&self) -> bool {
        self.last_exit.is_some() || matches!(self.state, State::Running(_) | State::BackingOff { .. } | State::Ended(_))
    }
}
