//! An engine on which mistakes are errors, with the same limits in every build profile.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rhai::{Dynamic, Engine, GlobalRuntimeState, Module, ModuleResolver, OptimizationLevel, Position, Scope, Shared};

use super::{
    bindings, errors, fields,
    host::{Host, Raw},
    memory,
};
use crate::{
    base::{files, inputs},
    drill::{Handle, Mark},
    event::Event,
};

pub const DEEPEST_CALLS: usize = 64;
pub const LONGEST_STRING: usize = 64 << 20;
const OPERATIONS_BETWEEN_LOOKS: u64 = 8;

/// The language alone, which can parse scripts but has no bindings.
pub fn unbound() -> Engine {
    let mut engine = Engine::new();
    engine
        // Fast operators and the optimizer would both bypass our type-checked comparison operators.
        .set_fast_operators(false)
        .set_optimization_level(OptimizationLevel::None)
        .set_fail_on_invalid_map_property(true)
        .set_max_call_levels(DEEPEST_CALLS)
        .set_max_expr_depths(128, 128)
        .set_max_string_size(LONGEST_STRING)
        .set_max_array_size(1_000_000)
        .set_max_map_size(1_000_000)
        .set_max_modules(1000)
        .disable_symbol("try")
        .disable_symbol("eval")
        .register_type_with_name::<Handle>("handle")
        .register_type_with_name::<Mark>("mark")
        .register_fn("to_string", |handle: Handle| handle.name().to_owned())
        .register_fn("to_debug", |handle: Handle| handle.to_string());
    fields::register(&mut engine);
    memory::register(&mut engine);
    engine
}

pub fn build(host: &Arc<Host>) -> Arc<Engine> {
    let mut engine = unbound();
    engine.set_module_resolver(Imports { host: host.clone(), in_progress: Mutex::default() });
    add_hooks(&mut engine, host);
    bindings::register_comparers(&mut engine, host);
    fields::register_checked_reads(&mut engine, host);
    bindings::all().install(&mut engine, host);
    let engine = Arc::new(engine);
    host.engine.get_or_init(|| Arc::downgrade(&engine));
    engine
}

fn add_hooks(engine: &mut Engine, host: &Arc<Host>) {
    let (for_print, for_debug) = (host.drill.clone(), host.drill.clone());
    engine.on_print(move |text| for_print.emit(Event::Print { text: text.into() }));
    engine.on_debug(move |text, _, _| for_debug.emit(Event::Print { text: text.into() }));

    let (watched, gauge) = (host.clone(), Mutex::new(memory::Gauge::default()));
    engine.on_progress(move |operations| {
        if operations.is_multiple_of(OPERATIONS_BETWEEN_LOOKS)
            && let Err(error) =
                watched.drill.check_stop().and_then(|()| gauge.lock().check(|| watched.drill.waiter().turns()))
        {
            drop(watched.raise(error));
        }
        watched.has_failed().then_some(Dynamic::UNIT)
    });

    let capturing = host.clone();
    #[allow(deprecated, reason = "Rhai marks its volatile API so")]
    engine.on_var(move |name, _, context| {
        let captured = context.scope().get(name).filter(|value| value.is_shared());
        Ok(captured.and_then(|value| capturing.captures.lock().substitute(name, value)))
    });
}

pub fn module_file(importer: &Path, path: &str) -> PathBuf {
    importer.with_file_name("").join(format!("{}.rhai", path.strip_suffix(".rhai").unwrap_or(path)))
}

/// Loads modules relative to the importing file, and as tolerantly as scenarios.
struct Imports {
    host: Arc<Host>,
    in_progress: Mutex<Vec<PathBuf>>,
}

impl ModuleResolver for Imports {
    fn resolve(&self, engine: &Engine, source: Option<&str>, path: &str, position: Position) -> Raw<Shared<Module>> {
        let mut global = engine.new_global_runtime_state();
        global.source = source.map(Into::into);
        self.resolve_raw(engine, &mut global, &mut Scope::new(), path, position)
    }

    fn resolve_raw(
        &self,
        engine: &Engine,
        global: &mut GlobalRuntimeState,
        _: &mut Scope,
        path: &str,
        position: Position,
    ) -> Raw<Shared<Module>> {
        let importer = global.source().unwrap_or_default().to_owned();
        let raise = |error| self.host.raise(self.host.place(error, &importer, position));
        let file = module_file(Path::new(&importer), path);
        if let Some(inputs) = &self.host.drill.settings().inputs {
            inputs.note(&file, inputs::one_file);
        }
        let ast = super::read(&file).and_then(|text| self.host.compile(engine, &file, &text)).map_err(raise)?;
        let identity = file.canonicalize().map_err(|error| raise(files::unreadable(&file, &error)))?;
        if self.in_progress.lock().contains(&identity) {
            return Err(raise(errors::import_cycle(&file)));
        }
        self.in_progress.lock().push(identity);
        let module = Module::eval_ast_as_new_raw(engine, &mut Scope::new(), global, &ast);
        self.in_progress.lock().pop();
        self.host.outcome(module, &file.display().to_string()).map(Into::into).map_err(raise)
    }
}
