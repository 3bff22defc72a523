//! Puts generated pods through the same faults on kind and on `local`, and compares what each went through.
//!
//! The arguments are the number of cases and the seed. kind runs first, and `local` repeats its steps at the times that
//! they took there. What kind did is kept in `target/tmp`; a third argument, `again`, uses it without running kind.

mod cases;
mod history;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use serde_json::Value;

/// As many as two cores start and probe without delay.
const BATCH_SIZE: usize = 50;

fn write_script(folder: &Path, number: usize, plan: &Value) -> PathBuf {
    let path = folder.join(format!("batch-{number}.rhai"));
    let script = format!("const PLAN = parse_json({:?});\n{}", plan.to_string(), include_str!("driver.rhai"));
    fs::write(&path, script).unwrap();
    path
}

/// Runs the scripts, and returns what was printed.
fn run(backend: &str, scripts: &[PathBuf], report: &Path) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubedrill"));
    let output = command.args(["run", "--backend", backend, "--json"]).arg(report).args(scripts).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let others: Vec<&str> = printed.lines().filter(|line| !line.contains("RECORD ")).collect();
    assert!(output.status.success(), "{}\n{}", others.join("\n"), String::from_utf8_lossy(&output.stderr));
    printed
}

/// The driver's records, batch by batch.
fn records(printed: &str) -> Vec<Vec<Value>> {
    let all = printed.lines().filter_map(|line| line.split_once("RECORD "));
    let all: Vec<Value> = all.map(|(_, record)| serde_json::from_str(record).unwrap()).collect();
    all.chunk_by(|_, next| next["step"] != 0).map(<[Value]>::to_vec).collect()
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [count, seed] = [0, 1].map(|place| arguments[place].parse::<usize>().expect("give a count and a seed"));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("differential-{count}-{seed}"));
    fs::create_dir_all(&folder).unwrap();
    let size = |number| BATCH_SIZE.min(count - number * BATCH_SIZE);
    let mut batches: Vec<_> =
        (0..count.div_ceil(BATCH_SIZE)).map(|number| cases::batch(seed as u64, number, size(number))).collect();
    let scripts = |batches: &[cases::Batch]| -> Vec<_> {
        batches.iter().enumerate().map(|(number, batch)| write_script(&folder, number, &batch.plan)).collect()
    };
    let (recording, report) = (folder.join("kind.txt"), folder.join("report.json"));
    if arguments.get(2).is_none_or(|word| word != "again") {
        fs::write(&recording, run("kind", &scripts(&batches), &report)).unwrap();
    }
    let on_kind = records(&fs::read_to_string(&recording).unwrap());
    for (batch, records) in batches.iter_mut().zip(&on_kind) {
        for (step, record) in records.iter().filter_map(|record| Some((record["step"].as_u64()?, record))) {
            batch.plan["steps"][step as usize]["at"] = record["at"].clone();
        }
    }
    let on_local = records(&run("local", &scripts(&batches), &report));
    let report: Value = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();

    let (mut agreed, mut explained, mut differed) = (0, 0, 0);
    for (number, batch) in batches.iter().enumerate() {
        let steps = batch.plan["steps"].as_array().unwrap();
        let fault = steps.iter().find(|step| step["name"] == "").unwrap()["at"].as_f64().unwrap();
        let assumptions = report["scenarios"][number]["assumptions"].as_array().unwrap();
        for case in &batch.cases {
            let end = batch.plan["seconds"].as_f64().unwrap();
            let [kind, local] = [&on_kind, &on_local].map(|records| history::of(case, &records[number], end));
            assert!(!kind.is_empty(), "{} had no pod on kind", case.name);
            let differences = history::differences(case, &kind, &local, fault, end);
            let explains = |assumption: &Value| {
                // The case's workload, or a pod or a ConfigMap whose name begins with the case's.
                format!("{}-", assumption["object"].as_str().unwrap()).contains(&format!("/{}-", case.name))
                    && case.untold.is_some_and(|words| assumption["message"].as_str().unwrap().contains(words))
            };
            if differences.is_empty() {
                agreed += 1;
            } else if assumptions.iter().any(explains) {
                explained += 1;
            } else {
                differed += 1;
                let is_its =
                    |step: &&Value| step["name"] == *case.name || (step["name"] == "" && case.is_on_faulty_node);
                let done = steps
                    .iter()
                    .filter(is_its)
                    .map(|step| format!("{} at {:.0}s", step["verb"], step["at"].as_f64().unwrap()));
                println!("{}: {}\n{}", case.name, done.collect::<Vec<_>>().join(", "), differences.join("\n"));
                println!("  {}\n", case.objects.last().unwrap());
            }
        }
    }
    println!("{agreed} agree with kind, {explained} differ by an assumption that the run reports, {differed} differ");
    if differed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
