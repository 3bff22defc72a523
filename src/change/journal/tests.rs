use std::time::Duration;

use serde_json::{Value, json};

use super::Journal;
use crate::{
    change::{
        Subject, Undo,
        fault::{Cure, Fault, FaultCommand, FaultKind, FaultTarget, RunningContainer},
    },
    k8s::{
        Target, fields,
        fixtures::pod,
        kind::{CONFIG_MAP, NAMESPACE},
    },
    sim::Primitive,
};

fn subject(target: Target) -> Subject {
    Subject { uid: Some(target.name.clone()), target }
}

/// Of `data.tea` in the ConfigMap `shop/prices`.
fn edit(before: &str, after: &str) -> Undo {
    let edits = fields::diff(&json!({ "data": { "tea": before } }), &json!({ "data": { "tea": after } }));
    Undo::Restore { subject: subject(CONFIG_MAP.named("shop", "prices")), edits }
}

fn cure(fault: &Fault) -> Cure {
    Cure::of(fault, Some(FaultCommand { words: vec![fault.kind.key.into()], folder: None }))
}

fn cure_of(primitive: Primitive) -> Undo {
    Undo::Cure(cure(&FaultKind::of(primitive).on("a")))
}

fn commands(journal: &Journal, position: u64) -> Vec<String> {
    journal.reversals(position).iter().flat_map(|reversal| reversal.undo.commands("shop")).collect()
}

fn restoring(value: &str) -> String {
    format!(r#"kubectl patch configmap/prices --type merge --patch '{{"data":{{"tea":"{value}"}}}}'"#)
}

fn read_back(entries: &[Value]) -> Journal {
    Journal::from_stored(entries, |kind| Ok(Some(kind.clone()))).unwrap()
}

#[test]
fn the_edits_of_one_object_are_undone_in_one_write_back_to_the_checkpoint() {
    let journal = Journal::of([edit("1", "2"), edit("2", "3"), edit("3", "4")]);
    assert_eq!([commands(&journal, 0), commands(&journal, 1)], [[restoring("1")], [restoring("2")]]);
    assert!(commands(&Journal::of([edit("1", "2"), edit("2", "1")]), 0).is_empty());
}

#[test]
fn no_edit_is_moved_past_the_undo_of_a_command() {
    let journal = Journal::of([edit("1", "2"), Undo::Run(vec!["tidy".into()]), edit("2", "3")]);
    assert_eq!(commands(&journal, 0), [restoring("2"), "tidy".into(), restoring("1")]);
}

#[test]
fn a_machine_is_switched_on_first_and_faults_end_before_the_rest() {
    let journal = Journal::of([
        cure_of(Primitive::Partition),
        cure_of(Primitive::ShutDown),
        cure_of(Primitive::StopKubelet),
        edit("1", "2"),
    ]);
    let expected = ["ShutDown".into(), "StopKubelet".into(), "Partition".into(), restoring("1")];
    assert_eq!(commands(&journal, 0), expected);
    assert_eq!(commands(&read_back(&journal.to_store()), 0), expected);
}

#[test]
fn what_goes_with_an_object_of_ours_is_neither_restored_nor_stored() {
    for created in [CONFIG_MAP.named("shop", "prices"), NAMESPACE.named("", "shop")] {
        let journal = Journal::of([Undo::Remove(subject(created.clone())), edit("secret", "2")]);
        assert_eq!(commands(&journal, 0), [format!("kubectl delete {created} --ignore-not-found")]);
        assert_eq!(journal.to_store().len(), 1);
    }
}

#[test]
fn a_cured_fault_is_not_stored_and_can_begin_again() {
    let fault = FaultKind::of(Primitive::Partition).on("a");
    let mut journal = Journal::of([Undo::Cure(cure(&fault))]);
    assert!(journal.prolong(&fault) && !journal.prolong(&fault.kind.on("b")));
    journal.note_cured(&cure(&fault));
    assert!(journal.faults().is_empty() && journal.to_store().is_empty() && !journal.prolong(&fault));
    journal.record(String::new(), Undo::Cure(cure(&fault)), None);
    assert_eq!((journal.faults(), journal.to_store().len()), (vec![fault], 1));
}

#[test]
fn a_fault_that_ends_by_itself_lasts_until_the_later_of_two_ends() {
    let until =
        |second| Fault { ends: Some(Duration::from_secs(second)), ..FaultKind::of(Primitive::PowerOff).on("a") };
    let mut journal = Journal::of([Undo::Cure(cure(&until(60)))]);
    assert!(journal.prolong(&until(90)) && journal.prolong(&until(10)));
    assert_eq!(journal.faults()[0].ends, until(90).ends);
}

#[test]
fn the_cure_of_any_target_survives_being_stored() {
    let container = FaultTarget::Container(RunningContainer::all_in(&pod("web-1", "a")).remove(0));
    for target in [container, FaultTarget::Component("scheduler".into())] {
        let cure = cure(&Fault { target, ..FaultKind::of(Primitive::HangContainer).on("") });
        let journal = read_back(&Journal::of([Undo::Cure(cure.clone())]).to_store());
        assert!(journal.is_open(&cure));
        assert_eq!(commands(&journal, 0), ["HangContainer"]);
    }
}

#[test]
fn the_cures_of_format_1_keep_their_order() {
    let entry = |fault: Value, word: &str| json!({ "serial": 0, "description": "", "undo": { "cure": { "node": "a", "fault": fault, "command": { "words": [word] } } } });
    let journal = read_back(&[entry(json!("power-off"), "on"), entry(json!({ "pressure": "disk" }), "relieve")]);
    assert_eq!(commands(&journal, 0), ["on", "relieve"]);
}

#[test]
fn a_command_is_stored_without_its_own_arguments() {
    let mut journal = Journal::default();
    journal.record("run login --password hunter2".into(), Undo::Run(vec!["logout".into()]), None);
    assert_eq!(
        journal.to_store(),
        [json!({ "serial": 0, "description": "run a command", "undo": { "run": ["logout"] } })]
    );
}
