use std::io::Read;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex};

pub struct Payload {
    pub bytes: [u64; 9],
}

pub struct Item {
    pub id: u64,
    pub payload: Box<Payload>,
}

pub struct Cache {
    pub items: Vec<Item>,
    pub shared: Arc<Item>,
}

static CACHE: Mutex<Option<Box<Cache>>> = Mutex::new(None);
static NEW_OWNER: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());

fn item(id: u64) -> Item {
    Item { id, payload: Box::new(Payload { bytes: [0; 9] }) }
}

fn main() {
    let items = (0..20).map(item).collect();
    let mut cache = Box::new(Cache { items, shared: Arc::new(item(0)) });
    // The slot keeps its pointer, and the block now holds something else.
    let popped = Box::into_raw(cache.items.pop().unwrap().payload);
    NEW_OWNER.store(popped.cast(), Ordering::SeqCst);
    println!("{:p}|-|?|past the end of a Vec", NEW_OWNER.load(Ordering::SeqCst));
    println!("{:p}|owners::Cache|-|cache", cache);
    println!("{:p}|owners::Item[]|owners::Cache.items[...]|items", cache.items.as_ptr());
    println!("{:p}|owners::Payload|owners::Item.payload|in a Vec", cache.items[13].payload);
    println!("{:p}|owners::Payload|owners::Item.payload|in an Arc", cache.shared.payload);
    *CACHE.lock().unwrap() = Some(cache);
    println!("ready");
    std::io::stdin().read_exact(&mut [0]).ok();
}
