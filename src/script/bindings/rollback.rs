//! Checkpoints, and going back to them.

use rhai::Dynamic;
use serde_json::json;

use crate::{
    drill::{Mark, Rollback, changes_since, checkpoint},
    event::Event,
    script::{binder::Binder, values},
};

pub fn bind(binder: &mut Binder) {
    function!(binder, "checkpoint", |call| checkpoint(call.drill()));
    function!(binder, "rollback", |call| Rollback::to(call.drill(), None));
    function!(binder, "rollback", |call, mark: Mark| Rollback::to(call.drill(), Some(mark)));
    function!(binder, "changes_since", |call, mark: Mark| Ok(json!(changes_since(call.drill(), mark)?)));
    function!(binder, "save", |call, name: String, value: Dynamic| {
        let value = crate::event::secrets::without_secrets(values::to_json(&value)?);
        call.drill().emit(Event::Saved { name, value });
        Ok(())
    });
}
