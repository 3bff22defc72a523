//! Applying a workload's manifest again.

use indoc::indoc;

use crate::{
    action::{Call, Definition, On, form},
    base::{Error, Result},
    change::Change,
    event::Reach,
    k8s::Kind,
};

pub static ACTION: Definition = Definition {
    name: "reapply",
    on: On::Each(Kind::is_workload),
    reach: Reach::Objects,
    forms: &[form!(|call| reapply(call))],
    faults: &[],
    gives: "",
    text: indoc! {"
        Applies the manifest that the script last applied for this workload again, as a pipeline or a GitOps sync would.
        If the manifest has `replicas`, that undoes any scaling.
    "},
    example: indoc! {r#"
        let written = web.replicas;
        web.scale(written + 1);
        web.reapply();
        assert_eq(web.replicas, written);
    "#},
};

fn reapply(call: &Call) -> Result<()> {
    let target = call.target();
    let manifest = call.drill.session()?.scope.manifest_of(target);
    let manifest = manifest.ok_or_else(|| Error::usage(format!("the script has applied no manifest for {target}")))?;
    call.drill.changes().perform(&Change::apply(target.clone(), manifest, None)).map(drop)
}
