//! A module for ordinary-rhai.rhai.

import "_objects" as objects;

export const SIDES = 4;
let hidden = 1;
export hidden as shown;

private fn square(side) { side * side }
fn area(side) { square(side) }
fn area(width, height) { width * height }
fn perimeter(side) { global::SIDES * side }
fn greet(greeter) { greeter.hello("module") }
fn ask_importer() { fibonacci(5) }
