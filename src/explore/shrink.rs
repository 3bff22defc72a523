//! Making a failing case smaller: its actions, then its waits, then its workloads. It needs no cluster.

use std::time::Duration;

use super::step::{Aim, Case, Moment, Step, Subject, Verb, WorkloadRef, moments_after};
use crate::base::{Order, Result};

const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// Says whether a case shows the failure.
pub type Fails<'a> = &'a mut dyn FnMut(&Case) -> Result<bool>;

/// Gives each step a moment that can follow the steps before it.
fn mended(mut steps: Vec<Step>) -> Vec<Step> {
    for index in 0..steps.len() {
        let possible = moments_after(&steps[..index]);
        let moment = &mut steps[index].moment;
        if !possible.contains(moment) && (index == 0 || !matches!(moment, Moment::After(_))) {
            *moment = possible.iter().copied().find(|it| *it > Moment::StillOut).unwrap_or(Moment::AtRest);
        }
    }
    steps
}

fn with_fewer_actions(steps: &[Step]) -> Vec<Vec<Step>> {
    let without = |index: usize| {
        let mut fewer = steps.to_vec();
        let gone = fewer.remove(index);
        // The next step overlapped only with this one, and not with those before it.
        if let Some(next) = fewer.get_mut(index).filter(|_| gone.moment == Moment::AtRest) {
            next.moment = Moment::AtRest;
        }
        fewer
    };
    (0..steps.len()).filter(|_| steps.len() > 1).map(without).collect()
}

fn with_simpler_waits(steps: &[Step]) -> Vec<Vec<Step>> {
    let mut variants = vec![];
    for (index, step) in steps.iter().enumerate() {
        let mut moments = moments_after(&steps[..index]);
        moments.retain(|moment| *moment < step.moment);
        moments.order();
        if let Moment::After(wait) = step.moment
            && wait >= 2 * SHORTEST_WAIT
        {
            moments.push(Moment::After(Duration::from_secs(wait.as_secs() / 2)));
        }
        variants.extend(
            moments.into_iter().map(|moment| [&steps[..index], &[step.at(moment)], &steps[index + 1..]].concat()),
        );
    }
    variants
}

/// A step that is aimed by the victim's own pods needs no other workload, and hits it in any cluster.
fn aimed_at(victim: &WorkloadRef, steps: &[Step]) -> Vec<Vec<Step>> {
    let mut variants = vec![];
    for (index, step) in steps.iter().enumerate() {
        let Some(aim) = step.aim() else { continue };
        let within = Aim { workload: victim.clone(), rank: 0, ..aim.clone() };
        // Only a spot node can be reclaimed.
        let pool = aim.pool.clone().filter(|_| step.verb == Verb::Reclaim);
        let mut plainer = vec![Aim { zones: vec![], pool, ..within.clone() }, within];
        plainer.dedup();
        plainer.truncate(plainer.iter().position(|other| other == aim).unwrap_or(plainer.len()));
        for aim in plainer {
            let subject = if step.is_on_zone() { Subject::Zone(aim) } else { Subject::Node(aim) };
            variants.push([&steps[..index], &[Step { subject, ..step.clone() }], &steps[index + 1..]].concat());
        }
    }
    variants
}

/// Leaves out as many of `others` as it can, in ever smaller groups.
fn leave_out(case: &mut Case, others: &[WorkloadRef], fails: Fails) -> Result<()> {
    if others.is_empty() {
        return Ok(());
    }
    let smaller = Case { without: [&case.without, others].concat(), ..case.clone() };
    if fails(&smaller)? {
        *case = smaller;
    } else if others.len() > 1 {
        let (front, back) = others.split_at(others.len() / 2);
        leave_out(case, front, fails)?;
        leave_out(case, back, fails)?;
    }
    Ok(())
}

/// `case` must fail. So does the result, from which no single action can be removed.
/// `victim` is the workload that suffers, and `removable` are those that can be scaled to zero.
pub fn shrink(mut case: Case, victim: Option<&WorkloadRef>, removable: &[WorkloadRef], fails: Fails) -> Result<Case> {
    // Any change can make an action needless, so each one starts this over.
    'smaller: loop {
        let steps = &case.steps;
        let aimed = victim.map(|victim| aimed_at(victim, steps)).unwrap_or_default();
        for steps in [with_fewer_actions(steps), with_simpler_waits(steps), aimed].concat() {
            let smaller = Case { steps: mended(steps), without: case.without.clone() };
            if fails(&smaller)? {
                case = smaller;
                continue 'smaller;
            }
        }
        let is_needed =
            |who: &WorkloadRef| victim == Some(who) || case.steps.iter().any(|step| step.workload() == Some(who));
        let others: Vec<WorkloadRef> =
            removable.iter().filter(|who| !is_needed(who) && !case.without.contains(who)).cloned().collect();
        let before = case.without.len();
        leave_out(&mut case, &others, fails)?;
        if case.without.len() == before {
            return Ok(case);
        }
    }
}
