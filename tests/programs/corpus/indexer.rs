// A log indexer, with the bugs of one. Most of them crash inside the standard library.
use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;

struct Span(usize, usize);

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ms", self.0 / self.1)?;
        out.write_str(" each")
    }
}

trait Level {
    fn level(&self) -> usize;
}

impl Level for Vec<&str> {
    fn level(&self) -> usize {
        self[2].len()
    }
}

fn first_letter(line: &str) -> usize {
    line.split_at(1).0.len()
}

fn after_marker(line: &str) -> usize {
    line.split_at(1).1.len()
}

fn status_code(line: &str) -> usize {
    line.parse::<usize>().unwrap()
}

fn severity(line: &str) -> usize {
    line.split(',').collect::<Vec<_>>().level() + 1
}

fn mean_latency(line: &str) -> usize {
    Span(line.len(), line.matches("ms").count()).to_string().len()
}

fn host_number(line: &str) -> usize {
    let hosts: HashMap<&str, usize> = [("db", 1)].iter().cloned().collect();
    hosts[line]
}

fn merge_segments(line: &str) -> usize {
    let segments = RefCell::new(vec![line.len()]);
    for size in segments.borrow().iter() {
        segments.borrow_mut().push(*size);
    }
    segments.into_inner().len()
}

// What a C library returned, unchecked.
fn foreign_bytes(line: &str) -> &'static [u8] {
    unsafe { std::slice::from_raw_parts(line.len() as *const u8, 100 + line.len()) }
}

fn copy_header(line: &str) -> usize {
    String::from_utf8_lossy(&foreign_bytes(line).to_vec()).len()
}

fn copy_body(line: &str) -> usize {
    String::from_utf8_lossy(&foreign_bytes(line).to_vec()).len() + 1
}

fn reserve_postings(line: &str) -> usize {
    let postings: Vec<u8> = Vec::with_capacity(line.len() << 50);
    println!("{:p}", postings.as_ptr());
    postings.capacity()
}

#[inline(never)]
fn expand_alias(line: &str) -> usize {
    let length = if line.starts_with('@') { expand_alias(line) } else { 0 };
    println!("{}", length);
    length + 1
}

fn main() {
    let stages: [(&str, fn(&str) -> usize); 11] = [
        ("letter", first_letter), ("marker", after_marker), ("status", status_code),
        ("severity", severity), ("latency", mean_latency), ("host", host_number),
        ("merge", merge_segments), ("header", copy_header), ("body", copy_body),
        ("reserve", reserve_postings), ("alias", expand_alias),
    ];
    let arguments: Vec<String> = std::env::args().collect();
    for (name, stage) in stages {
        if name == arguments[1] {
            println!("{}", stage(&arguments[2]));
        }
    }
}
