//! A binding for each form of each action.

use rhai::Dynamic;

use crate::{
    action::{self, Definition, Form, On},
    base::Result,
    drill::Handle,
    script::{
        arguments::{Parameter, to_data},
        binder::Binder,
        catalogue::Style,
        host::Call,
        values::IntoScript,
    },
};

pub fn bind(binder: &mut Binder) {
    for definition in action::definitions() {
        for form in definition.forms {
            form.arities().for_each(|arity| bind_one(binder, definition, form, arity));
        }
    }
}

fn bind_one(binder: &mut Binder, definition: &'static Definition, form: &'static Form, arity: usize) {
    let (name, parameters) =
        (definition.name, form.parameters[..arity].iter().map(Parameter::from).collect::<Vec<_>>());
    let perform = move |call: &Call, targets: &[Handle], values: &[Dynamic]| {
        let arguments = values.iter().zip(form.parameters).map(|(value, parameter)| to_data(value, parameter.shape));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        definition.perform(call.drill(), form, targets, &arguments, &|| call.location()).map(IntoScript::into_script)
    };
    match definition.on {
        On::Cluster => {
            binder.declare(
                Style::Function,
                name,
                &parameters,
                Box::new(move |call, values| perform(call, &[], values)),
            );
        }
        On::One(applies) => {
            let body = move |(call, handle): (&Call, &Handle), values: &[Dynamic]| {
                perform(call, std::slice::from_ref(handle), values)
            };
            binder.query(applies, name, &parameters, Box::new(body));
        }
        On::Each(applies) | On::All(applies) => binder.for_handles(
            applies,
            name,
            &parameters,
            Box::new(move |(call, handles), values| perform(call, handles, values)),
        ),
    }
}
