//! A call of `helm()`, as the one Helm command that a person runs, and the `helm rollback` that undoes it.

use std::borrow::Cow;

use super::Recorder;
use crate::{
    base::text::shell_line,
    drill::HelmCall,
    event::{
        Reach,
        procedure::{Instruction, Means},
    },
    k8s::{Kind, Target},
};

/// A release is no object, but a page names it like one.
pub(super) static RELEASE: Kind = Kind {
    group: Cow::Borrowed("helm.sh"),
    version: Cow::Borrowed("v1"),
    name: Cow::Borrowed("Release"),
    plural: Cow::Borrowed("releases"),
    namespaced: true,
};

#[derive(Clone)]
pub(super) struct Revision {
    pub release: Target,
    is_upgrade: bool,
    /// The command that makes it.
    pub command: String,
}

fn helm(release: &Target, words: &[&str]) -> String {
    shell_line(&[&["helm"], words, &["--namespace", &release.namespace]].concat())
}

impl Recorder<'_> {
    /// Where the backup keeps the release's line of `helm list`, as a word for the shell.
    fn backup_file(&self, release: &Target) -> String {
        let name = release.relative_to(&self.session.namespace).replace('/', "-");
        format!("\"$BACKUP\"/{}", shell_line(&[format!("{name}.txt")]))
    }

    pub(super) fn helm_started(&mut self, call: &HelmCall) {
        let (release, verb) =
            (RELEASE.named(call.namespace, call.release), if call.is_upgrade { "upgrade" } else { "install" });
        let (command, file) = (self.program(call.command), self.backup_file(&release));
        let listing =
            helm(&release, &["list", "--no-headers", "--filter", &format!("^{}$", regex::escape(call.release))]);
        let action = Instruction {
            verb: verb.into(),
            reach: Some(Reach::Objects),
            target: Some(release.clone()),
            creates: !call.is_upgrade,
            backup: Some(format!("{listing} > {file} || rm {file}")),
            lasting: Some(
                "A Helm rollback does not undo what hooks did, or bring back the data of a deleted object.".into(),
            ),
            ..Instruction::new(format!("{verb} the Helm release {}", call.release), Means::Command(command.clone()))
        };
        let entry = self.perform(action);
        self.recording.group = Some(entry);
        self.note_revision(entry, Revision { release, is_upgrade: call.is_upgrade, command });
    }

    /// To the revision in the backup: a plain `helm rollback` would undo the wrong one if the step had not got that far.
    pub(super) fn helm_rollback(&self, Revision { release, is_upgrade, .. }: &Revision, is_setup: bool) -> Means {
        let (file, uninstall) = (self.backup_file(release), helm(release, &["uninstall", &release.name]));
        let start = shell_line(&["helm", "rollback", &release.name]);
        let rollback =
            format!("{start} \"$(awk '{{print $3}}' {file})\" {}", shell_line(&["--namespace", &release.namespace]));
        Means::Command(match (is_setup, is_upgrade) {
            (true, true) => helm(release, &["rollback", &release.name]),
            (true, false) => uninstall,
            (false, true) => rollback,
            (false, false) => format!("if [ -s {file} ]; then {rollback}; elif [ -f {file} ]; then {uninstall}; fi"),
        })
    }
}
