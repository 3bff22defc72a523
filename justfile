set positional-arguments

# List the recipes
default:
    @just --list

# Run scenarios; arguments go to `kubedrill run`
run *arguments:
    cargo run --release -- run "$@"

# Run the tests that need only Rust
test:
    cargo test

# Also run the tests that are slow, or need Docker, kind or another tool that .ci/run installs
test-all:
    cargo test -- --include-ignored

# Check formatting and lints
lint:
    cargo fmt --check
    rustfmt --check --edition 2024 src/action/*/*.rs
    cargo clippy --all-targets --test parity --test differential -- -D warnings

# Run the bundled scenarios on every supported Kubernetes version
versions:
    cargo run --release -- run --k8s 1.29,1.30,1.31,1.32,1.33,1.34

# Run the bundled scenarios on kind against local's snapshots; arguments go to `kubedrill run`
parity *arguments:
    cargo test --test parity -- "$@"

# Put this many generated pods and workloads through faults on kind and on local, and compare them
differential count="200" seed="1":
    cargo test --test differential -- "$1" "$2"

# Apply each fix that the audit advises, and check that its finding goes (about a quarter of an hour)
advice:
    cargo test --test cli -- --ignored audit::advice::

# Check that `explore` finds each case in tests/explore, and nothing in its fixed twin (about a quarter of an hour)
explorations:
    cargo test --test cli -- --ignored --test-threads 1 explore::cases::

# Kill a rehearsal at this many seeded moments, and check that `recover` restores the cluster each time
crashes moments="200" seed="1":
    KUBEDRILL_CRASHES="$1" KUBEDRILL_SEED="$2" cargo test --test cli staging::crashes -- --nocapture

# Run this many seeded sequences of changes on a shared cluster, and compare everything in it after each
sequences count="200" seed="1":
    KUBEDRILL_SEQUENCES="$1" KUBEDRILL_SEED="$2" cargo test --test cli staging::sequences -- --nocapture

# Test the virtual clock on an emulated arm64 machine; needs root on Debian, and micromamba
arm64:
    .ci/arm64-clock

# Write the committed runbooks anew
runbooks:
    cargo run -- run --runbook docs/runbooks $(cd docs/runbooks && ls */*.md | sed 's|^|scenarios/|; s|md$|rhai|')

# Check that each manifest in a folder applies, and that its workloads become ready
manifests folder:
    #!/bin/sh
    set -eu
    checked=0
    for file in "$(realpath "$1")"/*.yaml "$(realpath "$1")"/*.yml "$(realpath "$1")"/*.json; do
        [ -f "$file" ] || continue
        cargo run --quiet -- run tests/scripts/manifest-loads.rhai --set "manifest=$file"
        checked=$((checked + 1))
    done
    [ "$checked" -gt 0 ] || { echo "there is no manifest in $1" >&2; exit 2; }

# Measure the figures of docs/performance.md (about half an hour), or only the parts named
bench *parts:
    [ -x target/chaos-toolkit/bin/chaos ] || { python3 -m venv target/chaos-toolkit && \
        target/chaos-toolkit/bin/pip install --quiet chaostoolkit==1.19.0 chaostoolkit-kubernetes==0.39.0; }
    [ -x target/bench-release/kubedrill ] || { mkdir -p target/bench-release && \
        git archive c4c23f7 | tar -x -C target/bench-release && \
        RUSTFLAGS= cargo build --release --locked --manifest-path target/bench-release/Cargo.toml --target-dir target && \
        mv target/release/kubedrill target/bench-release; }
    PATH="$PWD/target/chaos-toolkit/bin:$PATH" cargo bench --bench figures -- "$@"

# Fuzz the parsers; needs cargo-fuzz. Journals and captures need more bytes. Keep what it finds in tests/fuzz/found
fuzz seconds="300" bytes="128":
    cp Cargo.lock tests/fuzz/
    mkdir -p tests/fuzz/corpus/parsers
    cargo fuzz run --fuzz-dir tests/fuzz --target-dir target/fuzz --dev --sanitizer none parsers \
        tests/fuzz/corpus/parsers tests/fuzz/found tests/formats -- -max_total_time="$1" -max_len="$2" -timeout=10

# Build a release into target/dist, for x86-64 and arm64 Linux or for these Rust targets
dist *targets:
    .ci/dist "$@"

# Type-check the builds for macOS, for Windows and without the `container` feature; needs micromamba
type-check:
    .ci/type-check

# Install from target/dist, the package and git, and try each as a new user would; arguments go to `cargo install`
try-install *arguments:
    .ci/try-install "$@"

# Everything that CI runs
ci:
    .ci/run
