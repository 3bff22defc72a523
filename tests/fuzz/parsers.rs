//! Every parser on the same input. `just fuzz` runs it.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| kubedrill::properties::check(text));
