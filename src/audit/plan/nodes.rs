//! The faults of single nodes and zones, less those that would only repeat another.

use crate::{
    event::finding::Stage,
    trial::{
        Experiment,
        likeness::{Place, Places},
        state::State,
    },
};

/// One fault for each class of interchangeable places.
fn one_of_each<'a>(stage: Stage, places: impl Iterator<Item = &'a Place>) -> Vec<Experiment> {
    let mut classes: Vec<(&str, Experiment)> = vec![];
    for Place { name, nodes, likeness } in places {
        match classes.iter_mut().find(|(known, _)| known == likeness) {
            Some((_, experiment)) => experiment.stands_for.push(name.clone()),
            None => classes.push((likeness, Experiment::on_nodes(stage, name.clone(), nodes.clone()))),
        }
    }
    classes.into_iter().map(|(_, experiment)| experiment).collect()
}

pub fn faults(state: &State) -> Vec<Experiment> {
    let places = Places::of(state, true);
    [
        one_of_each(Stage::Drain, places.nodes.iter()),
        one_of_each(Stage::NodeLost, places.nodes.iter()),
        one_of_each(Stage::ZoneLost, places.losable_zones()),
    ]
    .concat()
}
