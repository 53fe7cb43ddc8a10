#[repr(C)]
pub struct Bank {
    id: u64,
    rate: u32,
}

pub struct Account {
    bank: *const Bank,
    name: &'static str,
}

#[inline(never)]
#[no_mangle]
pub fn rate_of(account: &Account) -> u32 {
    unsafe { (*account.bank).rate + account.name.len() as u32 }
}

fn main() {
    let bank = (std::env::args().count() - 2) as *const Bank;
    std::process::exit(rate_of(&Account { bank, name: "savings" }) as i32);
}
