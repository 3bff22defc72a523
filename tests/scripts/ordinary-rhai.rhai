//! Plain Rhai that runs, and that `check` must therefore accept.

import "_shapes" as shapes;
import "_shapes.rhai" as again;

const LIMIT = 3;

fn fibonacci(n) { if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) } }
fn double() { this *= 2; }
fn int.halved() { this / 2 }
fn into_text() { this = `${this}`; }
fn limit() { global::LIMIT }
fn scale(text, factor, offset) { text.len() * factor + offset }
fn zone(name) { `zone ${name}` }

step("Functions and methods", || {
    let n = 21;
    n.double();
    assert(n == 42 && n.halved() == 21 && fibonacci(6) == 8 && limit() == 3);
    let changing = 1;
    changing.into_text();
    assert(changing == "1" && scale("ab", 2, 1) == 5 && zone("a") == "zone a");
});

step("Closures and pointers", || {
    let add = |a, b| a + b;
    let nested = |a| |b| |c| a + b + c + LIMIT;
    assert_eq(nested.call(1).call(2).call(3), 9);
    assert(add.curry(1).call(2) == 3 && call(add, 1, 1) == 2 && Fn("fibonacci").call(3) == 2);
    assert_eq([3, 4].map(fibonacci), [2, 3]);
    let greeter = #{ name: "a", hello: |other| `${this.name} greets ${other}`, taint: |text| text };
    greeter.later = || 7;
    assert(greeter.later() == 7 && greeter.taint("no taint") == "no taint");
    assert_eq(shapes::greet(greeter), "a greets module");
});

assert(shapes::area(2) == 4 && again::area(2, 3) == 6 && shapes::perimeter(1) == shapes::SIDES && shapes::shown == 1);
assert(shapes::objects::on("a").len() == 1 && shapes::ask_importer() == 5);

step("The standard library", || {
    let numbers = [5, 1, 4, 2];
    assert_eq(numbers.drain(|n| n > 4), [5]);
    assert_eq(numbers.drain(0..1), [1]);
    numbers.push(9);
    numbers.sort();
    assert(numbers.get(0) == 2 && numbers.len == 3 && len(numbers) == 3 && numbers.reduce(|sum, n| sum + n, 0) == 15);
    let map = #{ "not a path {": 1, inner: #{ list: [#{ at: 1 }] }, ready: "yes" };
    assert(map.get("not a path {") == 1 && "inner" in map && map.inner.list[map.inner.list[0].at - 1].at == 1);
    assert(map.ready == "yes" && map.keys().len() == 3 && (map.get("absent")?.deeper ?? 5) == 5);
    let text = " A,b ";
    text.trim();
    assert(text.to_lower().split(",") == ["a", "b"] && text[0] == 'A' && "b" in text && text.sub_string(2) == "b");
    assert(parse_int("7") == 7 && 2.5.floor().to_int() == 2 && max(1, 2) == 2 && 3.is_odd && 2 in 1..3 && -1 < 0);
    assert(type_of(timestamp()) == "timestamp" && blob(2).len() == 2 && parse_json(`{"a":1}`).a == 1 && PI() > 3);
});

step("Control flow and scopes", || {
    let total = 0;
    for (item, index) in [10, 20] { total += item + index; }
    for n in range(0, 6, 2) { if n == 2 { continue; } total += n; }
    while total < 40 { total += 1; }
    do { total -= 1; } until total < 40;
    let found = loop { break total; };
    let word = switch found { 39 if LIMIT > 1 => "many", 0..10 => "few", _ => "other" };
    assert_eq(word, "many");

    let shadowed = "text";
    { let shadowed = 1; assert(shadowed == 1); }
    assert(shadowed == "text" && [1].all(|shadowed| shadowed == 1));
    let later = 1;
    for round in 0..2 { if round == 1 { assert(later == "one"); } later = "one"; }
    let pause = "soon";
    pause = 0;
    assert(pause == 0);
});
