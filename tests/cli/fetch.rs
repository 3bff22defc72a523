//! Fetching upstream's releases, from a server on loopback that is laid out like theirs.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::project::{Project, Run};

pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
const PROGRAMS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

pub fn sha256(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn program_path(program: &str) -> String {
    format!("/kubernetes/v1.34.3/bin/linux/{ARCHITECTURE}/{program}")
}

/// Each program's contents are its name.
fn releases() -> HashMap<String, Vec<u8>> {
    let folder = format!("etcd-v3.5.21-linux-{ARCHITECTURE}");
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(vec![], flate2::Compression::fast()));
    for name in ["etcdctl", "etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        archive.append_data(&mut header, format!("{folder}/{name}"), name.as_bytes()).unwrap();
    }
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let sums = format!("{}  etcd-v3.5.21-darwin-amd64.zip\n{}  {folder}.tar.gz\n", sha256(b"other"), sha256(&archive));
    let mut files = HashMap::from([
        ("/etcd/v3.5.21/SHA256SUMS".into(), sums.into()),
        (format!("/etcd/v3.5.21/{folder}.tar.gz"), archive),
    ]);
    for program in PROGRAMS {
        files.insert(program_path(program) + ".sha256", sha256(program.as_bytes()).into());
        files.insert(program_path(program), program.into());
    }
    files
}

/// What goes wrong with one request for the scheduler.
#[derive(Clone, Copy)]
enum Mishap {
    Overloaded,
    BreaksOff,
    Stalls,
}

pub struct Mirror {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mirror {
    pub fn serve(files: HashMap<String, Vec<u8>>) -> Self {
        Self::serve_with(files, vec![])
    }

    /// It also acts as a proxy for `http://mirror.invalid`.
    fn serve_with(files: HashMap<String, Vec<u8>>, mishaps: Vec<Mishap>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = mirror.requests.clone();
        std::thread::spawn(move || {
            let (mut mishaps, mut stalled) = (mishaps.into_iter(), vec![]);
            for mut stream in listener.incoming().flatten() {
                let head: Vec<String> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let target = head[0].split(' ').nth(1).unwrap();
                let path = target.trim_start_matches("http://mirror.invalid");
                requests.lock().unwrap().push(target.into());
                let mishap = path.ends_with("/kube-scheduler").then(|| mishaps.next()).flatten();
                let (status, body) = match (mishap, files.get(path)) {
                    (Some(Mishap::Overloaded), _) => ("503 Service Unavailable", &[][..]),
                    (_, Some(body)) => ("200 OK", &body[..]),
                    (_, None) => ("404 Not Found", &[][..]),
                };
                write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
                    .unwrap();
                stream.write_all(if mishap.is_some() { &body[..body.len() / 2] } else { body }).unwrap();
                stalled.extend(matches!(mishap, Some(Mishap::Stalls)).then_some(stream));
            }
        });
        mirror
    }

    fn requests_for_scheduler(&self) -> usize {
        self.requests.lock().unwrap().iter().filter(|target| target.ends_with("/kube-scheduler")).count()
    }

    fn command(&self, project: &Project, arguments: &[&str]) -> Command {
        let mut command = project.command(arguments);
        command
            .args(["--source", "upstream"])
            .env("KUBEDRILL_CACHE", project.path("cache"))
            .env("NO_PROXY", "127.0.0.1");
        command.env("KUBEDRILL_KUBERNETES_MIRROR", format!("{}/kubernetes", self.url));
        command.env("KUBEDRILL_ETCD_MIRROR", format!("{}/etcd/", self.url)).env_remove("KUBEDRILL_BIN_DIR");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, project: &Project, arguments: &[&str]) -> Run {
        self.command(project, arguments).output().unwrap().into()
    }
}

#[test]
fn two_first_runs_download_once_between_them() {
    let (project, mirror) = (Project::new(), Mirror::serve(releases()));
    let racers = [(); 2].map(|()| mirror.command(&project, &["fetch"]).spawn().unwrap());
    for racer in racers {
        let run = Run::from(racer.wait_with_output().unwrap()).exits(0);
        for program in [&PROGRAMS[..], &["etcd"]].concat() {
            let path = Path::new(run.stdout.trim()).join(program);
            assert_eq!(std::fs::read_to_string(&path).unwrap(), program);
            assert_ne!(path.metadata().unwrap().permissions().mode() & 0o100, 0);
        }
    }
    mirror.run(&project, &["fetch"]).exits(0);
    assert_eq!(mirror.requests.lock().unwrap().len(), releases().len());
}

#[test]
fn a_lock_that_cannot_be_written_does_not_stop_a_fetch() {
    let (project, mirror) = (Project::new(), Mirror::serve(releases()));
    let folder = mirror.run(&project, &["fetch"]).exits(0).stdout.trim().to_owned();
    std::fs::remove_dir_all(&folder).unwrap();
    // Root may write to another user's file, but not even root can open a folder for writing.
    std::fs::remove_file(format!("{folder}.lock")).unwrap();
    std::fs::create_dir(format!("{folder}.lock")).unwrap();
    assert_eq!(fetched_scheduler(mirror.run(&project, &["fetch"])), "kube-scheduler");
}

#[test]
fn a_corrupt_download_is_refused_and_nothing_is_kept() {
    let project = Project::with("assert_eq(workers().len(), 3);");
    let mut files = releases();
    files.insert(program_path("kube-scheduler"), "tampered".into());
    Mirror::serve(files)
        .run(&project, &["run", "drill.rhai"])
        .exits(3)
        .says("kube-scheduler does not match its published SHA-256");
    assert!(keeps_nothing(&project));
}

fn keeps_nothing(project: &Project) -> bool {
    std::fs::read_dir(project.path("cache")).unwrap().flatten().all(|entry| !entry.path().is_dir())
}

fn fetched_scheduler(run: Run) -> String {
    std::fs::read_to_string(Path::new(run.exits(0).stdout.trim()).join("kube-scheduler")).unwrap()
}

#[test]
fn a_download_is_tried_three_times() {
    use Mishap::{BreaksOff, Overloaded};
    let (project, mirror) =
        (Project::new(), Mirror::serve_with(releases(), vec![BreaksOff, BreaksOff, Overloaded, Overloaded, BreaksOff]));
    mirror.run(&project, &["fetch"]).exits(3).says("kube-scheduler failed three times: the server answers 503");
    assert!(keeps_nothing(&project));
    assert_eq!(fetched_scheduler(mirror.run(&project, &["fetch"])), "kube-scheduler");
    assert_eq!(mirror.requests_for_scheduler(), 6);
}

#[test]
#[ignore = "slow"]
fn a_download_that_stalls_times_out_and_is_tried_again() {
    let mirror = Mirror::serve_with(releases(), vec![Mishap::Stalls]);
    assert_eq!(fetched_scheduler(mirror.run(&Project::new(), &["fetch"])), "kube-scheduler");
    assert_eq!(mirror.requests_for_scheduler(), 2);
}

#[test]
fn a_download_that_stalls_can_be_interrupted() {
    let (project, mirror) = (Project::new(), Mirror::serve_with(releases(), vec![Mishap::Stalls]));
    let mut child = mirror.command(&project, &["fetch"]).spawn().unwrap();
    while mirror.requests_for_scheduler() == 0 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(20));
    }
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Run::from(child.wait_with_output().unwrap()).exits(130);
    assert_eq!((mirror.requests_for_scheduler(), keeps_nothing(&project)), (1, true));
}

#[test]
fn downloads_go_through_the_proxy_that_a_variable_names() {
    for variable in ["HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        let (project, proxy) = (Project::new(), Mirror::serve(releases()));
        let mut command = proxy.command(&project, &["fetch"]);
        for other in ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"] {
            command.env_remove(other);
        }
        command.env(variable, &proxy.url).env("KUBEDRILL_KUBERNETES_MIRROR", "http://mirror.invalid/kubernetes");
        assert_eq!(fetched_scheduler(command.output().unwrap().into()), "kube-scheduler");
        let requests = proxy.requests.lock().unwrap();
        // etcd's mirror is in NO_PROXY.
        assert_eq!(requests.iter().filter(|target| target.starts_with("http://")).count(), 2 * PROGRAMS.len());
    }
}

#[test]
fn an_error_leaves_out_the_password_of_a_mirror() {
    let (project, mirror) = (Project::new(), Mirror::serve(releases()));
    let url = mirror.url.replace("//", "//reader:hunter2@");
    let output = mirror.command(&project, &["fetch"]).env("KUBEDRILL_ETCD_MIRROR", url).output();
    Run::from(output.unwrap()).exits(3).says("SHA256SUMS: the server answers 404").never_says("hunter2");
}

#[test]
fn a_missing_version_or_an_unusable_cache_is_named() {
    let (project, mirror) = (Project::new(), Mirror::serve(releases()));
    mirror.run(&project, &["fetch", "--k8s", "1.34.99"]).exits(3).says("v1.34.99").says("404");
    let blocked = mirror.command(&project, &["fetch"]).env("KUBEDRILL_CACHE", project.path("web.yaml/cache")).output();
    Run::from(blocked.unwrap()).exits(3).says("cannot write to the cache");
}
