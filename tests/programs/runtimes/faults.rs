// `faults overflow`, `faults thread` or `faults panic`.
#[inline(never)]
fn recurse(depth: &u64) -> u64 {
    let next = unsafe { std::ptr::read_volatile(depth) } + 1;
    if next == 0 { 0 } else { recurse(&next) ^ next }
}

fn main() {
    let result = match std::env::args().nth(1).as_deref() {
        Some("overflow") => recurse(&0),
        Some("thread") => std::thread::spawn(|| recurse(&0)).join().unwrap(),
        _ => panic!("on purpose"),
    };
    println!("{}", result);
}
