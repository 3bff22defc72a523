//! A machine that is short of something. Downloads are in `fetch.rs`, and proxies and pipes in `processes.rs`.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
};

use crate::{
    background::Background,
    project::{CONTROL_PLANE, Project, Run},
};

const STARTS: &str = "assert_eq(workers().len(), 3);";

/// Runs a shell script with mounts of its own. `$0` is kubedrill.
fn with_own_mounts(project: &Project, script: &str) -> Run {
    let mut command = project.program("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-euc", script, env!("CARGO_BIN_EXE_kubedrill")]);
    command.env("CONTROL_PLANE", &*CONTROL_PLANE).output().unwrap().into()
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_leaves_no_snapshot_half_written() {
    let project = Project::with(r#"let text = ""; text.pad(param("size", 0), "x"); snapshot("a", text);"#);
    let script = r#"mkdir snapshots; mount -t tmpfs -o size=16k none snapshots
        "$0" run drill.rhai --update --set size=10; cp -r snapshots before
        for update in --update ""; do "$0" run drill.rhai $update --set size=99999 || echo "exit $?"; done
        diff -r before snapshots"#;
    let run = with_own_mounts(&project, script).exits(0);
    assert_eq!(run.stdout.matches("exit 2").count(), 2, "{}", run.stdout);
    run.says("cannot write snapshots/drill__a.snap: No space left").says("drill__a.snap.new: No space left");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_temporary_folder_is_named() {
    // Too small for the credentials, then for etcd to start, and then for what the API server stores.
    for size in ["8k", "128k", "512k"] {
        let project = Project::with(STARTS);
        let script =
            format!(r#"mount -t tmpfs -o size={size} none tmp; "$0" run drill.rhai || echo "exit $? [$(ls tmp)]""#);
        with_own_mounts(&project, &script).exits(0).says("exit 3 []").says("o space left on device");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_read_only_cache_serves_what_it_has_and_is_named_for_the_rest() {
    let script = r#"export KUBEDRILL_CACHE="$PWD/cache"; mkdir cache
        mount --bind "$(dirname "$CONTROL_PLANE")" cache; mount -o remount,bind,ro cache
        "$0" run drill.rhai; "$0" run drill.rhai --k8s 1.34.99"#;
    with_own_mounts(&Project::with(STARTS), script).exits(3).says("1 passed").says("cannot write to the cache");
}

#[test]
#[ignore = "needs strace"]
fn with_ptrace_denied_it_runs_in_real_time() {
    let project = Project::with(STARTS);
    // A process that is being traced cannot be traced again.
    let mut command = project.program("strace");
    command.args(["--follow-forks", "--seccomp-bpf", "--trace=ptrace", "--output=/dev/null"]);
    command.arg(env!("CARGO_BIN_EXE_kubedrill")).args(["run", "drill.rhai", "--bin-dir"]).arg(&*CONTROL_PLANE);
    Run::from(command.output().unwrap()).exits(0).says("running in real time").says("Operation not permitted");
}

#[test]
fn a_port_that_is_taken_at_start_up_is_replaced() {
    let project = Project::with(STARTS);
    // The port is chosen before etcd starts, so this etcd holds things up until the test has taken it.
    let etcd = format!(
        "cd '{}'\ncp \"$OLDPWD/admin.conf\" draft\nmv draft chosen\necho >> starts\n\
         until [ -e taken ]; do sleep 0.1; done\ncd - && exec '{}' \"$@\"\n",
        project.path("").display(),
        CONTROL_PLANE.join("etcd").display(),
    );
    project.replace_component("etcd", &etcd);
    let mut run = Background::start(project.command(&["run", "drill.rhai", "--bin-dir", "bin"]));
    run.await_file(&project.path("chosen"));
    let server = project.json("chosen")["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "");
    let listener = TcpListener::bind(server).unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    project.write("taken", "");
    run.finish().exits(0);
    assert_eq!(project.read("starts").len(), 2);
}

#[test]
fn a_replaced_file_keeps_its_links_and_its_mode() {
    let project = Project::with("assert(true);");
    project.write("kept/report.json", "old");
    fs::set_permissions(project.path("kept/report.json"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("kept/report.json", project.path("link")).unwrap();
    project.run(&["--json", "link"]).exits(0);
    assert!(project.path("link").is_symlink() && project.json("kept/report.json")["complete"] == true);
    assert_eq!(project.path("link").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_damaged_prepared_folder_is_made_anew() {
    let project = Project::with(STARTS);
    let cached = project.path("cache").join(CONTROL_PLANE.file_name().unwrap());
    fs::create_dir_all(&cached).unwrap();
    let is_prepared = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "gz");
    let files_in = |folder: &PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for program in files_in(&CONTROL_PLANE).filter(|path| !is_prepared(path)) {
        symlink(&program, cached.join(program.file_name().unwrap())).unwrap();
    }
    let run = || {
        let mut command = project.command(&["run", "drill.rhai"]);
        Run::from(command.env("KUBEDRILL_CACHE", project.path("cache")).output().unwrap()).exits(0);
        let archive = files_in(&cached).find(is_prepared).unwrap();
        (fs::read(&archive).unwrap(), archive)
    };
    let (mut bytes, archive) = run();
    assert!(run().0 == bytes, "a sound one was not used");
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(archive, &bytes).unwrap();
    assert!(run().0 != bytes, "a damaged one was kept");
}
