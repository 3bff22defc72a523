//! The tutorial, followed word for word in an empty folder.
//!
//! Each line of a `sh` block is run, and must pass unless it ends in `# fails`. Each line of a `text` block must be in
//! the output of the command before it. Any other block is a file, named at the end of the sentence before it.

use std::{env, fs, path::Path, process::Command};

use crate::project::{Project, REPOSITORY, Run};

fn shell(project: &Project, line: &str) -> Run {
    let kubedrill = project.command(&[]);
    let settings = || kubedrill.get_envs().filter_map(|(name, value)| Some((name, value?)));
    let path = settings().find(|(name, _)| *name == "PATH").unwrap().1;
    let own_folder = Path::new(kubedrill.get_program()).parent().unwrap().to_owned();
    let path = env::join_paths([own_folder].into_iter().chain(env::split_paths(path))).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).current_dir(project.path("empty")).envs(settings()).env("PATH", path);
    println!("$ {line}");
    Run::from(shell.env("NO_COLOR", "1").output().unwrap()).exits(line.ends_with("# fails").into())
}

#[test]
fn the_tutorial_leads_from_nothing_to_a_drill_its_runbook_and_a_ci_job() {
    let project = Project::new();
    fs::create_dir(project.path("empty")).unwrap();
    let page = fs::read_to_string(format!("{REPOSITORY}/docs/tutorial.md")).unwrap();
    let (parts, mut last): (Vec<&str>, _) = (page.split("```").collect(), None);
    for [prose, block] in parts.as_chunks().0 {
        match block.split_once('\n').unwrap() {
            ("sh", lines) => lines.lines().for_each(|line| last = Some(shell(&project, line))),
            ("text", lines) => last = Some(lines.lines().fold(last.unwrap(), Run::says)),
            (_, contents) => {
                let name = prose.trim_end().strip_suffix("`:").unwrap().rsplit('`').next().unwrap();
                project.write(&format!("empty/{name}"), contents);
            }
        }
    }

    for report in ["empty/junit.xml", "empty/report.html"] {
        assert!(project.read(report).contains("The shop stays open during node maintenance"), "{report}");
    }
}
