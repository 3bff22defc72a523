//! Adding the file's options to the command line. All that is known of them comes from clap.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use clap::{
    Arg, ArgMatches, Command,
    error::{ContextKind, ErrorKind},
    parser::ValueSource,
};

use super::{Config, SCENARIOS, SECTIONS, values, yaml::Setting};
use crate::base::{Error, Result};

const NEVER_IN_A_FILE: [(&str, &str); 6] = [
    ("context", "a file must not be able to send a run to a real cluster"),
    ("yes", "a file cannot consent for the person who runs the command"),
    ("allow-loss", "a file cannot consent to the loss of someone's data"),
    ("give-up", "a file cannot decide to leave a change in a cluster"),
    ("watch", "a file must not make a run in CI wait for ever"),
    ("config", "one file cannot name another"),
];

/// One key of the file, as words of the command line.
struct Addition<'a> {
    key: &'a str,
    words: Vec<OsString>,
}

/// The inner error is a command-line mistake or a request for help, and clap should print it.
pub fn parse(mut command: Command, given: &[OsString]) -> Result<Result<(ArgMatches, Config), clap::Error>> {
    let (typed, is_complete) = match command.clone().try_get_matches_from(given) {
        // The file may hold what is missing.
        Err(error) if error.kind() == ErrorKind::MissingRequiredArgument => {
            (command.clone().ignore_errors(true).try_get_matches_from(given), false)
        }
        result => (result, true),
    };
    let typed = match typed {
        Ok(typed) => typed,
        Err(error) => return Ok(Err(error)),
    };
    let config = Config::load(typed.get_one::<PathBuf>("config").map(PathBuf::as_path))?;
    let unbuilt = command.clone();
    command.build();
    let (chosen, typed) = chosen(&command, &typed);
    let paths = scenario_words(&config, chosen, typed)?;
    let attempt = |additions: &[Addition]| {
        let (options, rest) = given.split_at(given.iter().position(|word| word == "--").unwrap_or(given.len()));
        let added = additions.iter().flat_map(|addition| &addition.words);
        let last = if paths.is_empty() { rest } else { &paths };
        unbuilt.clone().try_get_matches_from(options.iter().chain(added).chain(last))
    };
    let refusal = |addition: &Addition| attempt(std::slice::from_ref(addition)).err();
    let mut additions = additions(&config, &command, chosen, typed)?;
    // An `update` left in the file would make every snapshot pass in CI.
    if is_in_ci() && additions.extract_if(.., |addition| addition.key == "update").count() > 0 {
        crate::cli::console::complain("warning: under CI, `update` counts only as --update on the command line");
    }
    let is_on_real_cluster = typed.try_contains_id("context").unwrap_or_default();
    additions.retain(|addition| {
        // Never drop the file's `dry-run` because of a conflict, which would turn a dry run into a real one.
        (is_on_real_cluster && addition.key.replace('_', "-") == "dry-run")
            || !refusal(addition).is_some_and(|refusal| gives_way(&refusal))
    });
    let error = match attempt(&additions) {
        Ok(matches) => return Ok(Ok((matches, config))),
        Err(error) => error,
    };
    let (culprit, problem) = match error.kind() {
        ErrorKind::ArgumentConflict => {
            let conflicts =
                |last: &usize| attempt(&additions[..=*last]).is_err_and(|other| other.kind() == error.kind());
            ((0..additions.len()).find(conflicts).map(|index| &additions[index]), "cannot be used with")
        }
        ErrorKind::MissingRequiredArgument if is_complete => {
            let lacks = |addition: &&Addition| {
                refusal(addition)
                    .is_some_and(|other| named_in(&other).iter().any(|name| named_in(&error).contains(name)))
            };
            (additions.iter().find(lacks), "needs")
        }
        _ => (None, ""),
    };
    let Some(Addition { key, .. }) = culprit else { return Ok(Err(error)) };
    let others: Vec<String> = named_in(&error).into_iter().filter(|name| *name != key.replace('_', "-")).collect();
    Err(Error::usage(format!("`{key}` {problem} `{}`", others.join("`, `"))).at(config.document.place_of(key)))
}

fn is_in_ci() -> bool {
    let is_set = |name| std::env::var(name).is_ok_and(|value| !["", "0", "false"].contains(&&*value.to_lowercase()));
    // Jenkins, Azure Pipelines and TeamCity do not always set `CI`.
    ["CI", "GITHUB_ACTIONS", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION"].into_iter().any(is_set)
}

/// An option of the file's is left out where the command line rules it out, or where it is about a real cluster and
/// none is named.
fn gives_way(refusal: &clap::Error) -> bool {
    refusal.kind() == ErrorKind::ArgumentConflict || named_in(refusal).iter().any(|name| name == "context")
}

/// The long names of the options that an error is about.
fn named_in(error: &clap::Error) -> Vec<String> {
    let about = [ContextKind::InvalidArg, ContextKind::PriorArg].into_iter().filter_map(|kind| error.get(kind));
    let text = about.map(ToString::to_string).collect::<Vec<_>>().join(" ");
    text.split([' ', ',', '<', '>', '|']).filter_map(|word| word.strip_prefix("--")).map(Into::into).collect()
}

/// The innermost subcommand that was asked for.
fn chosen<'a>(command: &'a Command, matches: &'a ArgMatches) -> (&'a Command, &'a ArgMatches) {
    let inner = matches.subcommand().and_then(|(name, matches)| Some((command.find_subcommand(name)?, matches)));
    inner.map_or((command, matches), |(command, matches)| chosen(command, matches))
}

fn own_options(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|option| option.get_long().is_some_and(|long| !["help", "version"].contains(&long)))
}

fn all_options(command: &Command) -> Vec<&Arg> {
    own_options(command).chain(command.get_subcommands().flat_map(all_options)).collect()
}

fn is_given(typed: &ArgMatches, argument: &Arg) -> bool {
    typed.value_source(argument.get_id().as_str()).is_some_and(|source| source != ValueSource::DefaultValue)
}

/// Checks every key, whichever command it is for, and returns those that `chosen` takes and was not given.
fn additions<'a>(
    config: &'a Config,
    root: &Command,
    chosen: &Command,
    typed: &ArgMatches,
) -> Result<Vec<Addition<'a>>> {
    let known = all_options(root);
    let (mut additions, mut seen) = (vec![], HashSet::new());
    for key in config.document.keys().filter(|key| !other_keys().any(|other| other == *key)) {
        let place = |error: Error| error.at(config.document.place_of(key));
        let long = key.replace('_', "-");
        if let Some((_, reason)) = NEVER_IN_A_FILE.iter().find(|(name, _)| *name == long) {
            let error = Error::usage(format!("`{key}` is not allowed here: {reason}"));
            return Err(place(error.help(format!("pass --{long} on the command line"))));
        }
        let is_meant = |option: &&Arg| option.get_long() == Some(&long);
        let accepted = own_options(chosen).find(is_meant);
        let candidates: Vec<&Arg> =
            accepted.map_or_else(|| known.iter().copied().filter(is_meant).collect(), |only| vec![only]);
        let setting = config.document.setting(key)?.unwrap_or(Setting::Empty);
        let readings = candidates.iter().map(|option| values::words(config, option, &setting));
        let mut words = readings.reduce(Result::or).unwrap_or_else(|| Err(unknown(key, &known))).map_err(place)?;
        if !seen.insert(long.clone()) {
            return Err(place(Error::usage(format!("`{long}` is given twice"))));
        }
        let Some(option) = accepted else { continue };
        if is_given(typed, option) {
            let pairs = typed.get_raw(option.get_id().as_str()).into_iter().flatten();
            let name_of = |pair: &OsStr| pair.to_string_lossy().split('=').next().unwrap_or_default().to_owned();
            let taken: Vec<String> = pairs.map(|pair| format!("--{long}={}=", name_of(pair))).collect();
            let is_taken = |word: &OsString| taken.iter().any(|start| word.to_string_lossy().starts_with(start));
            // Pairs are replaced name by name, and any other option as a whole.
            words.retain(|word| values::takes_pairs(option) && !is_taken(word));
        }
        additions.extend((!words.is_empty()).then_some(Addition { key, words }));
    }
    Ok(additions)
}

fn other_keys<'a>() -> impl Iterator<Item = &'a str> {
    ["format", SCENARIOS].into_iter().chain(SECTIONS)
}

fn unknown(key: &str, known: &[&Arg]) -> Error {
    let mut names: BTreeSet<&str> = known.iter().filter_map(|option| option.get_long()).chain(other_keys()).collect();
    names.retain(|name| !NEVER_IN_A_FILE.iter().any(|(never, _)| never == name));
    Error::usage(format!("there is no option `{key}`"))
        .help("a key is a long option of a command, as `kubedrill run --help` lists them")
        .suggest(key.trim_start_matches('-'), names)
}

/// The trailing arguments (the configured scenario paths) for a command that takes scenarios and was given none.
fn scenario_words(config: &Config, chosen: &Command, typed: &ArgMatches) -> Result<Vec<OsString>> {
    let paths = config.scenarios()?.into_iter().map(Into::into);
    let wants_them = |argument: &Arg| argument.get_default_values() == [SCENARIOS] && !is_given(typed, argument);
    Ok(if chosen.get_positionals().any(wants_them) { ["--".into()].into_iter().chain(paths).collect() } else { vec![] })
}
