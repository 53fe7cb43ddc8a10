// Rust names: a module and a method. It aborts, because Rust has a SIGSEGV handler of its own.
mod accounts {
    pub struct Account(pub usize);

    impl Account {
        #[inline(never)]
        pub fn withdraw(&mut self, amount: usize) {
            if amount > self.0 {
                std::process::abort(); // @account_withdraw
            }
            self.0 -= amount;
        }
    }
}

fn main() {
    let mut account = accounts::Account(std::env::args().count());
    account.withdraw(100);
    println!("{}", account.0);
}
