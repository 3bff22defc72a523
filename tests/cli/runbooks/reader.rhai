// What a person does with a runbook's blocks. `vars` stands for the one shell that they keep open.

/// Runs a block from the project's folder.
fn shell(block) {
    let script = `set -ae; cd "$1"; [ ! -f vars ] || . ./vars; trap 'export -p > vars' EXIT` + "\n" + block;
    exec(["sh", "-c", script, "sh", param("root")], #{ check: false })
}

fn run(block) {
    let result = shell(block);
    assert(result.code == 0, `${block} failed: ${result.stdout}${result.stderr}`);
    result.stdout
}

/// A loop may have stopped halfway, and the page says that finding nothing to remove does no harm.
fn undo(block) {
    if !block.starts_with("for ") { return run(block); }
    let said = shell("set +e\n" + block).stderr;
    assert(lines(said).all(|line| line.ends_with("not found")), `${block} said ${said}`);
}

fn lines(text) {
    let all = text.split("\n").filter(|line| line != "");
    all.sort();
    all
}

/// With the page's variables filled in.
fn expand(text) {
    if text.contains("$") { run("cat <<END\n" + text + "\nEND") } else { text }
}

/// `grep -c` fails when it counts none, so it is the error output that tells of a broken command.
fn prints(block, how, expected) {
    let result = shell("set +e\n" + block);
    let seen = lines(result.stdout);
    assert(!result.stderr.to_lower().contains("error"), `${block} said ${result.stderr}`);
    switch how {
        "exactly" => seen == lines(expand(expected)),
        "with" => result.stdout.contains(lines(expand(expected))[0]),
        "at least" => parse_int(seen[0]) >= parse_int(expected),
        _ => throw `no such promise: ${how}`,
    }
}

/// Looks about ten times in `seconds`.
fn within(seconds, block, how, expected) {
    let deadline = now() + seconds;
    while !prints(block, how, expected) {
        assert(now() < deadline, `${block} did not print ${how} ${expected}, but ${shell(block).stdout}`);
        sleep(seconds / 10);
    }
}

fn throughout(seconds, block, how, expected) {
    within(0.0, block, how, expected);
    sleep(seconds);
    within(0.0, block, how, expected);
}

fn named(variable) {
    node(run("printf %s $" + variable))
}
