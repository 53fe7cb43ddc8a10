// Ways for Rust's runtime to end a process. The first argument picks one.
use std::panic;

struct Fuse;

impl Drop for Fuse {
    fn drop(&mut self) {
        panic!("fuse {} blew", std::env::args().count());
    }
}

#[inline(never)]
extern "C" fn callback(count: usize) {
    panic!("callback got {}", count);
}

#[inline(never)]
extern "C" fn refuse() {
    panic!("no callbacks today");
}

#[inline(never)]
extern "C" fn leak() {
    panic::panic_any(b"hunter2".to_vec());
}

#[inline(never)]
fn throw_bytes() {
    panic::panic_any(String::from("hunter2").into_bytes())
}

#[inline(never)]
fn give_up() {
    let mut room = std::mem::MaybeUninit::<[u8; 2048]>::uninit();
    unsafe { std::ptr::read_volatile(&room.as_mut_ptr()) };
    std::process::abort();
}

fn main() {
    let count = std::env::args().count();
    let orders: Vec<usize> = Vec::new();
    match std::env::args().nth(1).as_deref().unwrap_or("index") {
        "index" => println!("{}", orders[count]),
        "literal" => panic!("the ledger is closed"),
        "lines" => assert_eq!(count, 7, "caf\u{e9}"),
        "thread" => drop(std::thread::spawn(move || panic!("worker {}", count)).join()),
        #[cfg(not(no_hook))]
        "hook" => {
            panic::set_hook(Box::new(|info| {
                eprintln!("{}", info);
                std::process::abort();
            }));
            panic!("hooked {}", count);
        }
        "data" => panic::panic_any(b"hunter2".to_vec()),
        "bytes" => throw_bytes(),
        "callback" => callback(count),
        "thread_callback" => drop(std::thread::spawn(move || callback(count)).join()),
        "literal_callback" => refuse(),
        "data_callback" => leak(),
        "twice" => {
            let _fuse = Fuse;
            panic!("first {}", count);
        }
        "survived" => {
            let _ = panic::catch_unwind(|| panic!("long ago"));
            give_up();
        }
        _ => {
            let huge = Vec::<u8>::with_capacity(count << 60);
            println!("{:p}", huge.as_ptr());
        }
    }
}
