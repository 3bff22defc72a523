//! The `--html` report: one file, with no script in it and nothing to fetch.

mod chart;
mod lanes;
mod listing;

use minijinja::{Environment, UndefinedBehavior, syntax::SyntaxConfig, value::Serde};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    diagnostic,
    record::{Record, Run},
    style::printable,
    timeline::{Disruption, Measure, Timeline},
};
use crate::{
    base::{Error, Result, duration::format, error::Detail},
    event::{Event, Recording, Status},
};

/// Those whose names end in `.html` escape every value.
const TEMPLATES: [(&str, &str); 6] = [
    ("page.html", include_str!("templates/page.html")),
    ("page.css", include_str!("templates/page.css")),
    ("suite.html", include_str!("templates/suite.html")),
    ("scenario.html", include_str!("templates/scenario.html")),
    ("chart.html", include_str!("templates/chart.html")),
    ("chart.css", include_str!("templates/chart.css")),
];

/// How many scenarios that went wrong start unfolded.
const MOST_UNFOLDED: usize = 5;
const MOST_DISRUPTIONS: usize = 30;
const MOST_LOG_ENTRIES: usize = 1000;

/// Renders a template, which may extend `page.html` to get the look of the reports.
pub(super) fn page(template: &str, context: &impl Serialize) -> Result<String> {
    let render = || {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.add_global("version", env!("CARGO_PKG_VERSION"));
        TEMPLATES.iter().try_for_each(|(name, text)| environment.add_template(name, text))?;
        environment.render_named_str("report.html", template, Serde(context))
    };
    let page = render().map_err(|error| Error::usage(format!("cannot make the HTML report: {error}")))?;
    Ok(printable(&page.replace("\r\n", "\n")) + "\n")
}

fn problem(error: &Error) -> Value {
    let detail = |detail: &Detail| json!({ "title": detail.title, "lines": detail.lines, "is_diff": detail.title == Detail::DIFF });
    json!({
        "label": diagnostic::label(error),
        "message": error.message,
        "help": error.help,
        "locations": error.locations,
        "details": error.details.iter().map(detail).collect::<Value>(),
    })
}

fn disruption(disruption: &Disruption) -> Value {
    let measures = [disruption.detect, disruption.evict, disruption.recover]
        .map(|measure| json!({ "text": measure.to_string(), "seen": matches!(measure, Measure::After(_)) }));
    json!({ "cause": disruption.cause, "at": format(disruption.at), "measures": measures })
}

/// The end of a long list is what explains how the run ended.
fn latest<T: Serialize>(items: &[T], most: usize) -> Value {
    let earlier = items.len().saturating_sub(most);
    json!({ "earlier": earlier, "latest": items[earlier..] })
}

#[derive(Serialize)]
struct Scenario {
    #[serde(flatten)]
    facts: Value,
    chart: Option<chart::Chart>,
    listings: Vec<listing::Listing>,
}

fn scenario(record: &Record, run: &Run, unfolded: bool) -> Scenario {
    let episode = run.episode();
    let drawn = episode.as_ref().unwrap_or(run);
    let timeline = Timeline::of(drawn);
    let disruptions: Vec<Value> = timeline.disruptions().iter().filter(|_| !drawn.is_episode).map(disruption).collect();
    let mut facts = json!({
        "heading": run.heading,
        "round": record.round_of(run),
        "status": run.outcome.status,
        "unfolded": unfolded,
        "cluster_time": format(run.outcome.cluster_time),
        "wall_time": format(run.outcome.wall_time),
        "problems": run.outcome.errors.iter().map(problem).collect::<Value>(),
        "remarks": run.remarks().map(|remark| json!({ "sort": remark.sort, "text": remark.text() })).collect::<Value>(),
        "disruptions": latest(&disruptions, MOST_DISRUPTIONS),
        "log": latest(&run.log(), MOST_LOG_ENTRIES),
        "cluster": null,
    });
    for (_, event) in &run.events {
        if let Event::ClusterReady { .. } = event {
            facts["cluster"] = json!(event);
        }
    }
    Scenario { facts, chart: chart::Chart::of(drawn, &timeline), listings: listing::listings(run) }
}

/// What `chart.html` needs to draw an episode that ended with `problem`.
pub(super) fn episode(recording: &Recording, problem: &str) -> Value {
    let run = Run::of_episode(recording);
    json!({ "chart": chart::Chart::of(&run, &Timeline::of(&run)), "cluster": null, "problems": [{ "message": problem }] })
}

#[derive(Serialize)]
struct Suite {
    summary: Value,
    scenarios: Vec<Scenario>,
}

pub fn render(record: &Record) -> Result<String> {
    let (status, verdict) = record.verdict();
    let tally = [Status::Passed, Status::Failed, Status::Error, Status::Skipped]
        .map(|status| json!({ "status": status, "count": record.count(status) }));
    let summary = json!({
        "status": status,
        "verdict": verdict,
        "tally": tally,
        "unstarted": record.unstarted(),
        "cluster_time": format(record.cluster_time()),
        "wall_time": record.ending.map(|ending| format(ending.wall_time)),
        "written": k8s_openapi::jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M UTC").to_string(),
    });
    let runs = record.worst_first();
    let scenarios = runs
        .iter()
        .enumerate()
        .map(|(index, run)| scenario(record, run, runs.len() == 1 || (run.went_wrong() && index < MOST_UNFOLDED)));
    page(r#"{% extends "suite.html" %}"#, &Suite { summary, scenarios: scenarios.collect() })
}
