// Crashes with locals of Rust's types. tests/symbols/test_values.py has their texts.
#![allow(dead_code, unused_variables)]
use std::{cell::Cell, cmp::Ordering, path::PathBuf, rc::Rc, sync::Arc};

struct Point { x: i32, y: i32 }
struct Meters(f64);
struct Order { name: String, at: Point, note: Option<u8> }
enum Shape { Empty, Circle(f32), Line { from: u8, to: u8 } }
enum Niche { Text(String), First, Second }
enum List { End, Link(u8, Box<List>) }

fn show(given: &str, slice: &[u16], target: *mut u8) {
    let unit = ();
    let letter = 'é';
    let byte = 200u8;
    let vast = i128::MIN;
    let text = String::from("a\u{202e}\n");
    let empty = String::new();
    let path = PathBuf::from("/etc");
    let numbers = vec![1, 2, 3];
    let many = vec![7u8; 1000];
    let units = vec![(); 2];
    let words = vec![String::from("one"), String::from("two")];
    let array = [1.5f32, 2.0];
    let boxed = Box::new(Point { x: 1, y: -2 });
    let boxed_text: Box<str> = "box".into();
    let boxed_slice: Box<[i8]> = Box::new([-1, 1]);
    let borrowed = &numbers;
    let tuple = (1u8, "two", Meters(3.5));
    let order = Order { name: "pen".into(), at: Point { x: 0, y: 0 }, note: Some(1) };
    let some = Some(5u32);
    let none: Option<u32> = None;
    let some_text = Some(String::from("yes"));
    let no_text: Option<String> = None;
    let no_box: Option<Box<u8>> = None;
    let nested: Option<Option<bool>> = Some(None);
    let wide: Option<u128> = Some(1);
    let failed: Result<u8, &str> = Err("no");
    let ordering = Ordering::Less;
    let shapes = [Shape::Empty, Shape::Circle(0.5), Shape::Line { from: 1, to: 2 }];
    let niches = [Niche::Text("t".into()), Niche::First, Niche::Second];
    let list = (0..9).fold(List::End, |rest, n| List::Link(n, Box::new(rest)));
    let cell = Cell::new(4);
    let counted = Rc::new(6);
    let again = counted.clone();
    let shared = Arc::new(String::from("arc"));
    unsafe { *target = 0 };
}

fn main() {
    show("hello", &[1, 2], 16 as *mut u8);
}
