//! Which machines the cloud has, and the node groups as which the autoscaler sees them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    base::CollectMap,
    k8s::metadata::ZONE_LABEL,
    spec::{ClusterSpec, NodeSpec, node_name},
};

const ID_PREFIX: &str = "kubedrill://";

/// What links a Node to its machine.
pub fn provider_id(name: &str) -> String {
    format!("{ID_PREFIX}{name}")
}

pub fn name_in(provider_id: &str) -> Option<&str> {
    provider_id.strip_prefix(ID_PREFIX)
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Booting,
    Running,
    /// It will never start, for this reason, and is listed until the autoscaler deletes it.
    Failed(String),
    /// Or only named so far.
    Gone,
}

pub struct Machine {
    pool: String,
    /// Empty if it has none.
    zone: String,
    pub state: State,
    /// Whether the autoscaler asked for it.
    is_requested: bool,
    /// How many faults cut it off. They are still counted once it is gone.
    outages: usize,
}

/// The part of a pool that is in one zone. The autoscaler assumes that all nodes of a group are alike.
#[derive(Debug, PartialEq)]
pub struct Group {
    pub id: String,
    pub pool: String,
    pub zone: String,
    pub min: usize,
    pub max: usize,
    /// With the machines that are booting or have failed.
    pub size: usize,
}

/// What the bounds of the groups let the autoscaler do.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Resizing {
    #[default]
    Freely,
    OnlyUp,
    Never,
}

#[derive(Clone)]
pub struct Scaling {
    pub at: Duration,
    pub pool: String,
    pub description: String,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub running: usize,
    pub booting: usize,
    /// By the autoscaler.
    pub added: usize,
    pub removed: usize,
}

#[derive(Default)]
pub struct Inventory {
    /// Every name that has been given.
    machines: BTreeMap<String, Machine>,
    /// How many machines of each pool the autoscaler has added and removed.
    turnover: BTreeMap<String, Tally>,
    failures: usize,
    pub(super) history: Vec<Scaling>,
    /// How much of the history has been told, and how much has been taken back.
    told: usize,
    taken_back: usize,
    pub(super) resizing: Resizing,
    pub(super) is_autoscaled: bool,
    /// Whether the autoscaler may ask several groups of a pool at once.
    pub(super) is_balanced: bool,
}

fn zone_of(machine: &NodeSpec) -> String {
    machine.labels.get(ZONE_LABEL).cloned().unwrap_or_default()
}

impl Machine {
    fn is_in(&self, group: &Group) -> bool {
        self.state != State::Gone && self.pool == group.pool && self.zone == group.zone
    }
}

impl Inventory {
    fn put(&mut self, name: &str, pool: &str, zone: String, state: State) -> &mut Machine {
        let machine = Machine { pool: pool.into(), zone, state, is_requested: false, outages: 0 };
        self.machines.entry(name.into()).insert_entry(machine).into_mut()
    }

    pub fn name_next(&mut self, spec: &ClusterSpec, pool: &str, zone: Option<String>) -> Option<NodeSpec> {
        let is_numbered = |(name, machine): &(&String, &Machine)| machine.pool == pool && !name.starts_with('~');
        let first = 1 + self.machines.iter().filter(is_numbered).count();
        // A captured node may have such a name.
        let number = (first..).find(|number| !self.machines.contains_key(&node_name(pool, *number)))?;
        let mut machine = spec.node(pool, number)?;
        machine.labels.extend(zone.filter(|zone| !zone.is_empty()).map(|zone| (ZONE_LABEL.into(), zone)));
        self.put(&machine.name, pool, zone_of(&machine), State::Gone);
        Some(machine)
    }

    pub fn note_running(&mut self, machine: &NodeSpec) {
        let is_requested =
            self.machines.get(&machine.name).is_some_and(|it| it.state == State::Booting && it.is_requested);
        self.put(&machine.name, &machine.pool, zone_of(machine), State::Running).is_requested = is_requested;
        self.turnover.entry(machine.pool.clone()).or_default().added += usize::from(is_requested);
    }

    /// `name` comes from [`Self::name_next`]. `is_requested` says whether the autoscaler asked for it.
    pub fn note_booting(&mut self, name: &str, is_requested: bool) {
        if let Some(machine) = self.machines.get_mut(name) {
            (machine.state, machine.is_requested) = (State::Booting, is_requested);
        }
    }

    /// It gets a name that no node can have, and takes no number.
    pub fn note_failure(&mut self, group: &Group, reason: &str) {
        self.failures += 1;
        let name = format!("~failed-{}", self.failures);
        self.put(&name, &group.pool, group.zone.clone(), State::Failed(reason.into())).is_requested = true;
    }

    pub fn set_state(&mut self, name: &str, state: State) {
        if let Some(machine) = self.machines.get_mut(name) {
            machine.state = state;
        }
    }

    pub fn note_removal(&mut self, pool: &str) {
        self.turnover.entry(pool.into()).or_default().removed += 1;
    }

    pub fn note_outage(&mut self, name: &str, begins: bool) {
        if let Some(machine) = self.machines.get_mut(name) {
            machine.outages = machine.outages.saturating_add_signed(if begins { 1 } else { -1 });
        }
    }

    pub fn pool_of(&self, name: &str) -> Option<&str> {
        Some(&self.machines.get(name)?.pool)
    }

    pub fn state_of(&self, name: &str) -> Option<&State> {
        Some(&self.machines.get(name)?.state)
    }

    /// Faults hit machines and not zones. So a zone is taken to be down while all its machines are, unless it is the
    /// only one.
    pub fn is_zone_down(&self, spec: &ClusterSpec, zone: &str) -> bool {
        let there = || self.machines.values().filter(|machine| machine.zone == zone);
        let declared = spec.pools.values().flat_map(|pool| &pool.zones);
        let mut zones = declared.chain(self.machines.values().map(|machine| &machine.zone));
        !zone.is_empty()
            && there().any(|machine| machine.outages > 0)
            && there().all(|machine| machine.outages > 0 || machine.state != State::Running)
            && zones.any(|other| !["", zone].contains(&&**other))
    }

    /// A pool's `min` is dealt over its zones as its nodes are. Any of its groups may use the room that `max` leaves,
    /// unless they are balanced: the autoscaler would then count that room once for each, so `max` is dealt too.
    pub fn groups(&self, spec: &ClusterSpec) -> Vec<Group> {
        let mut groups = vec![];
        for (pool, bounds) in spec.autoscaled() {
            let first_zones = |count| (1..=count).filter_map(|number| Some(zone_of(&spec.node(pool, number)?)));
            let declared: BTreeSet<String> = first_zones(spec.pools[pool].zones.len().max(1)).collect();
            let mut sizes: BTreeMap<&String, usize> = declared.iter().map(|zone| (zone, 0)).collect_map();
            for machine in self.machines.values().filter(|it| it.pool == *pool && it.state != State::Gone) {
                *sizes.entry(&machine.zone).or_default() += 1;
            }
            let room = bounds.max.saturating_sub(sizes.values().sum());
            for (zone, size) in sizes {
                let is_whole_pool = declared.len() == 1 && declared.contains(zone);
                let share = |count| first_zones(count).filter(|dealt| dealt == zone).count();
                let min = share(bounds.min);
                let room = if self.is_balanced { room.min(share(bounds.max).saturating_sub(size)) } else { room };
                let (min, max) = match self.resizing {
                    Resizing::Freely => (min, min.max(size + room)),
                    Resizing::OnlyUp => (size, size + room),
                    Resizing::Never => (size, size),
                };
                let id = if is_whole_pool { pool.clone() } else { format!("{pool}/{zone}") };
                groups.push(Group { id, pool: pool.clone(), zone: zone.clone(), min, max, size });
            }
        }
        groups
    }

    pub fn is_member(&self, group: &Group, name: &str) -> bool {
        self.machines.get(name).is_some_and(|machine| machine.is_in(group))
    }

    pub fn members<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = (&'a String, &'a Machine)> {
        self.machines.iter().filter(|(_, machine)| machine.is_in(group))
    }

    pub fn has_scaled(&self) -> bool {
        self.taken_back < self.history.len()
    }

    pub fn take_requested(&mut self) -> Vec<String> {
        self.taken_back = self.history.len();
        let requested =
            self.machines.iter().filter(|(_, machine)| machine.is_requested && machine.state != State::Gone);
        requested.map(|(name, _)| name.clone()).collect()
    }

    pub fn has_booting_machine(&self) -> bool {
        self.is_autoscaled && self.machines.values().any(|machine| machine.state == State::Booting)
    }

    pub fn tally(&self, pool: &str) -> Tally {
        let count = |state: State| self.machines.values().filter(|it| it.pool == pool && it.state == state).count();
        let turnover = self.turnover.get(pool).copied().unwrap_or_default();
        Tally { running: count(State::Running), booting: count(State::Booting), ..turnover }
    }

    pub fn take_news(&mut self) -> Vec<Scaling> {
        let told = std::mem::replace(&mut self.told, self.history.len());
        self.history[told..].to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::PoolOptions;

    fn cloud(zones: &[&str], count: usize, min: usize, max: usize) -> (ClusterSpec, Inventory) {
        let zones = zones.iter().map(|zone| (*zone).into()).collect();
        let pool = PoolOptions { zones, count: Some(count), min: Some(min), max: Some(max), ..PoolOptions::default() };
        let spec = ClusterSpec { pools: [("web".into(), pool.pool().unwrap())].into(), ..ClusterSpec::default() };
        let mut inventory = Inventory::default();
        spec.nodes().iter().for_each(|node| inventory.note_running(node));
        (spec, inventory)
    }

    fn bounds(spec: &ClusterSpec, inventory: &Inventory) -> Vec<String> {
        let describe = |Group { id, min, size, max, .. }| format!("{id} {min} {size} {max}");
        inventory.groups(spec).into_iter().map(describe).collect()
    }

    #[test]
    fn the_groups_of_a_pool_share_its_bounds() {
        let (spec, mut inventory) = cloud(&["a", "b", "c"], 4, 2, 6);
        assert_eq!(bounds(&spec, &inventory), ["web/a 1 2 4", "web/b 1 1 3", "web/c 0 1 3"]);
        let machine = inventory.name_next(&spec, "web", Some("c".into())).unwrap();
        inventory.note_booting(&machine.name, true);
        assert_eq!(bounds(&spec, &inventory), ["web/a 1 2 3", "web/b 1 1 2", "web/c 0 2 3"]);
        inventory.resizing = Resizing::OnlyUp;
        assert_eq!(bounds(&spec, &inventory), ["web/a 2 2 3", "web/b 1 1 2", "web/c 2 2 3"]);
        let (spec, inventory) = cloud(&[], 0, 0, 2);
        assert_eq!(bounds(&spec, &inventory), ["web 0 0 2"]);
    }

    #[test]
    fn balanced_groups_do_not_offer_the_same_room_twice() {
        let (spec, mut inventory) = cloud(&["a", "b", "c"], 3, 3, 7);
        inventory.is_balanced = true;
        assert_eq!(bounds(&spec, &inventory), ["web/a 1 1 3", "web/b 1 1 2", "web/c 1 1 2"]);
    }

    #[test]
    fn a_providers_own_machine_counts_while_it_boots_and_is_not_the_autoscalers() {
        let (spec, mut inventory) = cloud(&[], 2, 2, 2);
        let machine = inventory.name_next(&spec, "web", None).unwrap();
        inventory.note_booting(&machine.name, false);
        inventory.set_state("web-1", State::Gone);
        assert_eq!(bounds(&spec, &inventory), ["web 2 2 2"]);
        inventory.note_running(&machine);
        assert_eq!((inventory.tally("web").added, inventory.take_requested()), (0, vec![]));
    }

    #[test]
    fn a_machine_that_failed_takes_no_number() {
        let (spec, mut inventory) = cloud(&[], 1, 0, 3);
        inventory.note_failure(&inventory.groups(&spec)[0], "out of stock");
        assert_eq!(inventory.name_next(&spec, "web", None).unwrap().name, "web-2");
    }

    #[test]
    fn a_zone_is_down_while_all_its_machines_are_even_if_they_have_been_removed() {
        let (spec, mut inventory) = cloud(&["a", "b"], 3, 0, 6);
        inventory.note_outage("web-1", true);
        assert!(!inventory.is_zone_down(&spec, "a"));
        inventory.note_outage("web-3", true);
        ["web-1", "web-3"].iter().for_each(|name| inventory.set_state(name, State::Gone));
        assert!(inventory.is_zone_down(&spec, "a") && !inventory.is_zone_down(&spec, "b"));
        ["web-1", "web-3"].iter().for_each(|name| inventory.note_outage(name, false));
        assert!(!inventory.is_zone_down(&spec, "a"));

        let (spec, mut inventory) = cloud(&["a"], 1, 0, 2);
        inventory.note_outage("web-1", true);
        assert!(!inventory.is_zone_down(&spec, "a"));
    }
}
