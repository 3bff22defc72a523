//! The files that the manual offers for pasting, and the GitHub Action that they use.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use crate::{
    fetch::{Mirror, sha256},
    project::{Project, REPOSITORY, Run},
};

const RECIPES: &str = include_str!("../../docs/ci.md");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const ACTION: &str = ".github/actions/setup";

fn yaml_blocks(page: &str) -> Vec<&str> {
    page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

#[test]
fn the_example_configuration_works() {
    let project = Project::new();
    project.write("kubedrill.yaml", yaml_blocks(include_str!("../../docs/command-line.md"))[0]);
    project.write("drills/a.rhai", r#"assert_eq(param("replicas", 1), 5);"#);
    project.kubedrill(&["run"]).exits(0).says("2 passed");
    assert!(project.path("reports/drills.json").exists());
}

#[test]
fn the_commands_of_the_ci_recipes_pass_and_write_their_reports() {
    let project = Project::new();
    project.kubedrill(&["init"]).exits(0);
    project.write("deploy/example.yaml", project.read("scenarios/manifests/example.yaml"));
    let command = regex::Regex::new(r"(?m)(?:run:|-) kubedrill (.*)$").unwrap();
    let lines: BTreeSet<String> = command.captures_iter(RECIPES).map(|found| found[1].into()).collect();
    assert_eq!(lines.len(), 4, "{lines:?}");
    for line in lines {
        let words: Vec<&str> = line.split(' ').collect();
        project.kubedrill(&words).exits(0);
        for report in words.iter().filter(|word| word.starts_with("reports/")) {
            fs::remove_file(project.path(report)).unwrap();
        }
    }
}

#[test]
#[ignore = "needs actionlint"]
fn the_github_recipe_the_release_workflow_and_the_action_pass_actionlint() {
    let project = Project::new();
    let read = |path: &str| fs::read_to_string(format!("{REPOSITORY}/{path}")).unwrap();
    let action = read(&format!("{ACTION}/action.yml"));
    project.write(".git/HEAD", "");
    project.write(&format!("{ACTION}/action.yml"), &action);
    project.write(".github/workflows/release.yml", read(".github/workflows/release.yml"));
    // actionlint checks the inputs only of an action that it can read.
    let (recipe, published) = (yaml_blocks(RECIPES)[0], format!("your-org/kubedrill/{ACTION}@v{VERSION}"));
    assert!(recipe.contains(&published));
    project.write(".github/workflows/drills.yml", recipe.replace(&published, &format!("./{ACTION}")));
    // It does not look at an action's steps, so they are also given to it as a workflow.
    let mut action: Value = serde_yaml::from_str(&action).unwrap();
    action["inputs"].as_object_mut().unwrap().values_mut().for_each(|input| input["type"] = "string".into());
    let workflow = json!({
        "on": { "workflow_call": { "inputs": action["inputs"] } },
        "jobs": { "setup": { "runs-on": "ubuntu-latest", "steps": action["runs"]["steps"] } },
    });
    project.write(".github/workflows/setup.yml", serde_yaml::to_string(&workflow).unwrap());
    Run::from(project.program("actionlint").output().unwrap()).exits(0);
}

#[test]
#[ignore = "needs curl and openssl"]
fn the_action_installs_a_release_only_if_its_checksum_is_right() {
    let project = Project::new();
    project.write("kubedrill", "the program");
    Run::from(project.program("tar").args(["-czf", "archive", "kubedrill"]).output().unwrap()).exits(0);
    let archive = fs::read(project.path("archive")).unwrap();
    let mut files = std::collections::HashMap::new();
    for (version, sum) in [(VERSION, sha256(&archive)), ("0.0.1", sha256(b"another"))] {
        let folder = format!("/team/kubedrill/releases/download/v{version}");
        let name = format!("kubedrill-{version}-aarch64-unknown-linux-gnu.tar.gz");
        files.insert(format!("{folder}/SHA256SUMS"), format!("{sum} *{name}\n").into_bytes());
        files.insert(format!("{folder}/{name}"), archive.clone());
    }
    let server = Mirror::serve(files);
    let install = |version: &str| {
        let mut command = project.program(&format!("{REPOSITORY}/{ACTION}/install"));
        command.envs([("RUNNER_OS", "Linux"), ("RUNNER_ARCH", "ARM64"), ("NO_PROXY", "127.0.0.1")]);
        command.envs([("VERSION", version), ("URL", ""), ("K8S", "1.33,1.34"), ("REPOSITORY", "team/kubedrill")]);
        command.env("GITHUB_SERVER_URL", &server.url).env("GITHUB_ACTION_PATH", format!("{REPOSITORY}/{ACTION}"));
        command
            .envs(["RUNNER_TEMP", "GITHUB_PATH", "GITHUB_ENV", "GITHUB_OUTPUT"].map(|name| (name, project.path(name))));
        Run::from(command.output().unwrap())
    };
    install("v0.0.1").exits(1).says("does not match the release's SHA256SUMS");
    install("0.0.2").exits(1).says("cannot download SHA256SUMS of kubedrill 0.0.2");
    install("../main").exits(1).says("must be a release");
    assert!(!project.path("GITHUB_PATH").exists());
    install("").exits(0);
    assert_eq!(project.read(&format!("{}/kubedrill", project.read("GITHUB_PATH").trim_end())), "the program");
    let key = format!("cache-key=kubedrill-{VERSION}-aarch64-unknown-linux-gnu-1.33_1.34\n");
    assert!(project.read("GITHUB_OUTPUT").ends_with(&key));
}
