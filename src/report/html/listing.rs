//! A run's scripts, coloured, with the failing lines marked.

use serde::Serialize;

use crate::{
    base::{
        text::shorten,
        tokens::{self, Class},
    },
    event::Event,
    report::record::Run,
};

#[derive(Serialize)]
pub struct Listing {
    path: String,
    lines: Vec<Line>,
}

#[derive(Default, Serialize)]
struct Line {
    /// Each with its colour, if it has one.
    pieces: Vec<(Option<Class>, String)>,
    is_failing: bool,
    /// The first line of each error that points here before anywhere else.
    messages: Vec<String>,
}

fn coloured(script: &str) -> Vec<Line> {
    let (mut lines, mut line) = (vec![], Line::default());
    for (class, text) in tokens::split(script.trim_end()) {
        let colour = Some(class).filter(|class| !matches!(class, Class::Name | Class::Space | Class::Sign));
        for (index, part) in text.split('\n').enumerate() {
            lines.extend((index > 0).then(|| std::mem::take(&mut line)));
            match line.pieces.last_mut() {
                Some((last, text)) if *last == colour => text.push_str(part),
                _ => line.pieces.push((colour, part.into())),
            }
        }
    }
    lines.push(line);
    lines
}

fn listing(run: &Run, path: &str, script: &str) -> Listing {
    let mut lines = coloured(script);
    for error in run.outcome.errors.iter().filter(|_| run.went_wrong()) {
        for (index, location) in error.locations.iter().filter(|location| location.file == path).enumerate() {
            // A syntax error can lie past the last line.
            let number = location.line.min(lines.len());
            let line = &mut lines[number - 1];
            line.is_failing = true;
            line.messages.extend(error.message.lines().next().filter(|_| index == 0).map(|first| shorten(first, 200)));
        }
    }
    Listing { path: path.into(), lines }
}

/// The scenario, and those of its modules in which something failed.
pub fn listings(run: &Run) -> Vec<Listing> {
    let mut listings: Vec<Listing> = vec![];
    for (_, event) in &run.events {
        let Event::Script { path, text } = event else { continue };
        let listing = listing(run, path, text);
        let is_new = listings.iter().all(|known| known.path != *path);
        if listings.is_empty() || (is_new && listing.lines.iter().any(|line| line.is_failing)) {
            listings.push(listing);
        }
    }
    listings
}
