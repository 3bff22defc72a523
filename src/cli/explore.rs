//! `kubedrill explore`.

use std::time::Duration;

use clap::Args;

use super::{audit, config::Config};
use crate::{
    base::{Error, Result, Shard, duration},
    explore::{Options, Tolerance, Verb},
    report::{
        printable,
        style::{FAINT, STRONG, paint},
    },
    suite::{self, Exit},
};

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    audit: audit::Arguments,
    #[command(flatten)]
    search: Search,
}

#[derive(Args)]
#[command(next_help_heading = "Search")]
struct Search {
    /// The most actions in a sequence
    #[arg(long, value_name = "N", default_value_t = Options::default().depth, value_parser = parse_depth)]
    depth: usize,
    /// How long to search, in real time [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = parse_budget)]
    budget: Option<Duration>,
    /// Only these of drain, partition, reboot, upgrade, reclaim, kill, restart, scale and apply
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = parse_action)]
    actions: Vec<Verb>,
    /// What may be out at once
    #[arg(long, value_name = "WHAT", default_value = "node")]
    tolerate: Tolerance,
    /// The seed for the order of the sequences, and for the samples [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Try only this share of the sequences, such as 2/4
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

fn in_one_line(error: Error) -> String {
    [Some(error.message), error.help].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn parse_depth(text: &str) -> Result<usize, String> {
    Options::check_depth(text.parse().unwrap_or_default()).map_err(in_one_line)
}

fn parse_budget(text: &str) -> Result<Duration, String> {
    duration::parse(text).and_then(Options::check_budget).map_err(in_one_line)
}

fn parse_action(text: &str) -> Result<Verb, String> {
    Verb::parse(text.trim()).map_err(in_one_line)
}

pub fn execute(Arguments { audit, search }: Arguments, config: &Config) -> Result<Exit> {
    let usual = Options::default();
    let options = Options {
        depth: search.depth,
        budget: search.budget.unwrap_or(usual.budget),
        actions: if search.actions.is_empty() { usual.actions } else { search.actions },
        tolerate: search.tolerate,
        seed: search.seed.unwrap_or_else(suite::fresh_seed),
        shard: search.shard,
    };
    audit::run(audit, config, |job| {
        let announce = |text: &str| job.console.tell(&paint(STRONG, printable(text)));
        let tell = |text: &str| job.console.tell(&paint(FAINT, printable(&format!("  {text}"))));
        crate::audit::explore(job.setup, job.review, &options, &announce, &tell)
    })
}
