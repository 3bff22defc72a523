//! Our answers to the Cluster Autoscaler's calls.

use futures::FutureExt;
use tonic::Status;

use super::{
    Scaling,
    inventory::{Group, Resizing, State, name_in, provider_id},
    messages::*,
};
use crate::{
    base::{CollectMap, text::count},
    clock::Punctuality,
    k8s::metadata::ZONE_LABEL,
    sim::{Fleet, Injection, Primitive, node},
    spec,
};

type Answer<T> = Result<T, Status>;

fn describe(Group { id, min, max, .. }: &Group) -> NodeGroup {
    NodeGroup { id: id.clone(), min_size: *min as i32, max_size: *max as i32, debug: id.clone() }
}

/// `gpu`, or `gpu in the zone a`.
fn place(group: &Group) -> String {
    if group.zone.is_empty() { group.pool.clone() } else { format!("{} in the zone {}", group.pool, group.zone) }
}

fn machine_of(node: &NodeReference) -> &str {
    name_in(&node.provider_id).unwrap_or(&node.name)
}

#[derive(Clone)]
pub struct Provider(pub Fleet);

impl Provider {
    fn groups(&self) -> Vec<Group> {
        self.0.cloud.lock().groups(&self.0.spec)
    }

    fn group(&self, id: &str) -> Answer<Group> {
        let found = self.groups().into_iter().find(|group| group.id == id);
        found.ok_or_else(|| Status::not_found(format!("there is no node group {id:?}")))
    }

    fn record(&self, group: &Group, description: String) {
        let scaling = Scaling { at: self.0.api.clock.now(), pool: group.pool.clone(), description };
        self.0.cloud.lock().history.push(scaling);
    }

    pub fn node_groups(&self, (): ()) -> Answer<NodeGroups> {
        self.0.cloud.lock().is_autoscaled = true;
        Ok(NodeGroups { groups: self.groups().iter().map(describe).collect() })
    }

    pub fn group_for_node(&self, Nodes { nodes, .. }: Nodes) -> Answer<NodeGroups> {
        let (groups, cloud) = (self.groups(), self.0.cloud.lock());
        let holds_it = |group: &&Group| nodes.first().is_some_and(|node| cloud.is_member(group, machine_of(node)));
        Ok(NodeGroups { groups: groups.iter().filter(holds_it).map(describe).collect() })
    }

    pub fn target_size(&self, id: Text) -> Answer<Size> {
        Ok(Size { size: self.group(&id.text)?.size as i32 })
    }

    pub fn instances(&self, id: Text) -> Answer<Instances> {
        let group = self.group(&id.text)?;
        let status = |state: &State| match state {
            State::Failed(reason) => {
                let error =
                    InstanceError { code: "OutOfResources".into(), message: reason.clone(), class: OUT_OF_RESOURCES };
                InstanceStatus { state: CREATING, error: Some(error) }
            }
            State::Booting => InstanceStatus { state: CREATING, error: None },
            State::Running | State::Gone => InstanceStatus { state: RUNNING, error: None },
        };
        let cloud = self.0.cloud.lock();
        let members = cloud.members(&group);
        let instances = members.map(|(name, it)| Instance { id: provider_id(name), status: Some(status(&it.state)) });
        Ok(Instances { instances: instances.collect() })
    }

    pub fn template(&self, id: Text) -> Answer<Template> {
        let group = self.group(&id.text)?;
        let mut told = self.0.spec.template(&group.pool).ok_or_else(|| Status::internal("the pool has no template"))?;
        told.name = format!("template-of-{}", group.id.replace('/', "-"));
        told.labels.extend((!group.zone.is_empty()).then(|| (ZONE_LABEL.into(), group.zone)));
        let labels = node::labels(&told);
        let capacity =
            || told.capacity.iter().map(|(name, amount)| (name.clone(), Text { text: amount.clone() })).collect_map();
        let conditions = vec![Condition { name: "Ready".into(), status: "True".into() }];
        let status = NodeStatus { capacity: capacity(), allocatable: capacity(), conditions };
        let taints = told.taints.into_iter().map(|it| Taint { key: it.key, value: it.value, effect: it.effect });
        let node = Node {
            metadata: Some(Metadata { name: told.name, labels }),
            spec: Some(NodeSpec { taints: taints.collect() }),
            status: Some(status),
        };
        Ok(Template { until_1_34: Some(node.clone()), since_1_35: Some(node) })
    }

    fn zone_outage(&self, group: &Group) -> Option<&'static str> {
        self.0
            .cloud
            .lock()
            .is_zone_down(&self.0.spec, &group.zone)
            .then_some("the zone is down, as all its machines are")
    }

    /// Like a real cloud, it accepts the request and reports any failure with the instances.
    pub fn increase_size(&self, Resize { delta, id }: Resize) -> Answer<()> {
        let (fleet, group) = (&self.0, self.group(&id)?);
        let wanted = usize::try_from(delta).ok().filter(|delta| *delta > 0);
        let wanted = wanted.ok_or_else(|| Status::invalid_argument(format!("{id} cannot grow by {delta}")))?;
        let asked = format!("asks for {} of {}", count(wanted, "node"), place(&group));
        if group.size + wanted > group.max {
            let reason = format!("the group has {} of at most {}", group.size, group.max);
            self.record(&group, format!("{asked}, in vain: {reason}"));
            return Err(Status::invalid_argument(reason));
        }
        let shortage = fleet.is_out_of_stock(&group.pool).then_some("the pool is out of stock");
        if let Some(reason) = shortage.or_else(|| self.zone_outage(&group)) {
            (0..wanted).for_each(|_| fleet.cloud.lock().note_failure(&group, reason));
            self.record(&group, format!("{asked}, in vain: {reason}"));
            return Ok(());
        }
        self.record(&group, asked);
        for _ in 0..wanted {
            let machine = fleet.next_machine(&group.pool, Some(group.zone.clone()));
            let machine = machine.map_err(|error| Status::internal(error.message))?;
            fleet.cloud.lock().note_booting(&machine.name, true);
            fleet.supervise(self.clone().boot(self.group(&id)?, machine).boxed());
        }
        Ok(())
    }

    async fn boot(self, group: Group, machine: spec::NodeSpec) {
        let (fleet, name) = (&self.0, &machine.name);
        let clock = &fleet.api.clock;
        clock.sleep_until(clock.now() + fleet.spec.pools[&group.pool].boot, Punctuality::Exact).await;
        if fleet.cloud.lock().state_of(name) != Some(&State::Booting) {
            return;
        }
        let failure = match self.zone_outage(&group) {
            Some(reason) => reason.to_owned(),
            None => match fleet.boot(&machine, None).await {
                Ok(()) => return,
                Err(error) => error.message,
            },
        };
        self.record(&group, format!("does not get node/{name}: {failure}"));
        fleet.cloud.lock().set_state(name, State::Failed(failure));
    }

    pub fn delete_nodes(&self, Nodes { nodes, id }: Nodes) -> Answer<()> {
        let (fleet, group) = (&self.0, self.group(&id)?);
        let names = || nodes.iter().map(machine_of);
        if let Some(stranger) = names().find(|name| !fleet.cloud.lock().is_member(&group, name)) {
            return Err(Status::invalid_argument(format!("{stranger:?} is not in the node group {id}")));
        }
        // It may have decided before the bounds changed.
        let is_running = |name| fleet.cloud.lock().state_of(name) == Some(&State::Running);
        if names().any(is_running) && fleet.cloud.lock().resizing != Resizing::Freely {
            return Err(Status::failed_precondition(format!("{id} is at its minimum size")));
        }
        for name in names() {
            if is_running(name) {
                let termination =
                    Injection { primitive: Primitive::Terminate, container: None, grace: Default::default() };
                fleet.set_fault(name, termination, true).map_err(|error| Status::internal(error.message))?;
                fleet.cloud.lock().note_removal(&group.pool);
                self.record(&group, format!("removes node/{name}"));
            } else {
                self.cancel(&group, name);
            }
        }
        Ok(())
    }

    /// For a machine that is not running.
    fn cancel(&self, group: &Group, name: &str) {
        if self.0.cloud.lock().state_of(name) == Some(&State::Booting) {
            self.record(group, format!("gives up on node/{name}, which is still booting"));
        }
        self.0.cloud.lock().set_state(name, State::Gone);
    }

    /// It may take back only requests that have not been met.
    pub fn decrease_target_size(&self, Resize { delta, id }: Resize) -> Answer<()> {
        let group = self.group(&id)?;
        let unmet: Vec<String> = {
            let cloud = self.0.cloud.lock();
            cloud.members(&group).filter(|(_, it)| it.state != State::Running).map(|(name, _)| name.clone()).collect()
        };
        let taken_back = unmet.get(..delta.unsigned_abs() as usize).filter(|_| delta < 0).ok_or_else(|| {
            Status::invalid_argument(format!(
                "{id} waits for {}, and cannot change by {delta}",
                count(unmet.len(), "node")
            ))
        })?;
        taken_back.iter().for_each(|name| self.cancel(&group, name));
        Ok(())
    }
}
