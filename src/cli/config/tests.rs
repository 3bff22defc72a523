//! On a made-up command line, which has every kind of option.

use std::{collections::BTreeMap, ffi::OsString};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::*;

#[derive(Parser)]
struct Line {
    #[arg(long, global = true)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand, Debug)]
enum Verb {
    Go {
        #[arg(long)]
        context: Option<String>,
        #[arg(long, requires = "context")]
        allow_nodes: Option<String>,
        #[arg(long, conflicts_with = "slow")]
        fast: bool,
        #[arg(long)]
        slow: bool,
        #[arg(long)]
        pages: Option<String>,
        #[arg(long, requires = "pages")]
        pages_check: bool,
    },
    Copy {
        #[arg(long)]
        output: PathBuf,
    },
}

fn read(file: &str, line: &str) -> Result<(String, Config)> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("any.yaml");
    std::fs::write(&path, file).unwrap();
    let mut given: Vec<OsString> = format!("program {line} --config").split(' ').map(Into::into).collect();
    given.push(path.into());
    let (matches, config) = parse(Line::command(), &given)?.unwrap();
    let verb = format!("{:?}", Line::from_arg_matches(&matches).unwrap().verb);
    Ok((verb.replace(folder.path().to_str().unwrap(), "FOLDER"), config))
}

fn problem<T>(result: Result<T>) -> (String, usize) {
    let error = result.err().unwrap();
    (error.message, error.locations[0].line)
}

#[test]
fn an_option_about_a_real_cluster_waits_for_a_context() {
    assert!(read("allow_nodes: a=b", "go").unwrap().0.contains("allow_nodes: None"));
    assert!(read("allow_nodes: a=b", "go --context x").unwrap().0.contains(r#"allow_nodes: Some("a=b")"#));
}

#[test]
fn a_conflict_is_won_by_the_command_line_and_refused_within_the_file() {
    assert!(read("fast: true", "go --slow").unwrap().0.contains("fast: false, slow: true"));
    assert_eq!(problem(read("fast: true\nslow: true", "go")), ("`slow` cannot be used with `fast`".into(), 2));
    assert!(read("fast: false\nslow: true", "go").is_ok());
}

#[test]
fn either_side_can_give_what_the_other_needs() {
    assert!(read("pages: p", "go --pages-check").unwrap().0.contains(r#"Some("p"), pages_check: true"#));
    assert!(read("pages-check: true", "go --pages p").unwrap().0.contains("pages_check: true"));
    assert_eq!(problem(read("slow: true\npages-check: true", "go")), ("`pages-check` needs `pages`".into(), 2));
    assert_eq!(read("output: o\nfast: true", "copy").unwrap().0, r#"Copy { output: "FOLDER/o" }"#);
}

#[test]
fn a_section_is_read_into_its_type_and_its_errors_have_lines() {
    let section = |file| read(file, "go").unwrap().1.section::<BTreeMap<String, u8>>("faults");
    assert_eq!(section("slow: true\nfaults:\n  a: 1").unwrap(), Some([("a".into(), 1)].into()));
    assert_eq!((section("").unwrap(), section("faults:").unwrap()), (None, None));
    let (message, line) = problem(section("slow: true\nfaults:\n  a: 1\n  b: many"));
    assert!(message.starts_with("faults.b: invalid type") && line == 4, "{message} on line {line}");
}
