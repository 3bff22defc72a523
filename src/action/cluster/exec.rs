//! Running a program that is pointed at the cluster.

use indoc::indoc;
use serde_json::{Value, json};

use crate::{
    action::{
        Call, Definition, On,
        arguments::{self, argument},
        definition::Returned,
        form,
        options::Options,
    },
    base::{Error, Result, text::shell_line},
    change::{ByHand, Operation, Wording},
    event::Reach,
};

pub static ACTION: Definition = Definition {
    name: "exec",
    on: On::Cluster,
    reach: Reach::Anything,
    forms: &[form!(|call, command: Words, options: Option<ExecOptions>| exec(
        call,
        command.0,
        options.unwrap_or_default()
    ))],
    faults: &[],
    gives: "Map",
    text: indoc! {"
        Runs a program in the script's folder, without a shell, with `KUBECONFIG` set to this cluster and namespace.
        Gives `#{ code, stdout, stderr }`. Time passes at its real rate meanwhile.

        | option | meaning |
        |---|---|
        | `check` | `false` lets a code other than 0 pass; by default it fails |
        | `undo` | a command for the rollback |
    "},
    example: indoc! {r#"
        let undo = ["kubectl", "delete", "configmap", "flags"];
        let result = exec(["kubectl", "create", "configmap", "flags"], #{ undo: undo });
        assert_contains(result.stdout, "created");
    "#},
};

struct Words(Vec<String>);
argument!(Words, Array, |command| words(command).map(Self));

fn words(command: &Value) -> Result<Vec<String>> {
    arguments::list(command, arguments::word)
        .map_err(|error| error.help(r#"no shell is used: write ["program", "argument", …]"#))
}

#[derive(Default)]
struct ExecOptions {
    undo: Option<Vec<String>>,
    may_fail: bool,
}

argument!(ExecOptions, Options, |value| {
    let options = Options::new(value, &["undo", "check"])?;
    Ok(Self { undo: options.get("undo", words)?, may_fail: !options.flag("check", true)? })
});

fn exec(call: &Call, command: Vec<String>, ExecOptions { undo, may_fail }: ExecOptions) -> Result<Returned> {
    if command.is_empty() || undo.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::usage("a command needs at least its program"));
    }
    let line = shell_line(&command);
    let mut wording = Wording::new("run", &line, ByHand::Shell(line.clone()));
    wording.lasting = undo.is_none().then(|| "The scenario gives no command that undoes the program it runs.".into());
    let output = call.perform(Operation::Exec { command, undo }, wording)?.output;
    let output = output.ok_or_else(|| Error::cluster("the command did not run"))?;
    call.drill.waiter().synchronize()?;
    if output.code != 0 && !may_fail {
        let said: String = output.last_words().iter().map(|line| format!("\n{line}")).collect();
        return Err(Error::refused(format!("{line} exited with status {}{said}", output.code)));
    }
    Ok(Returned::Data(json!(output)))
}
