// Inlined calls in a module, a method and a trait's method.
mod shop {
    pub struct Till(pub usize);

    pub trait Ring {
        fn ring(&self);
    }

    impl Ring for Till {
        #[inline(always)]
        fn ring(&self) {
            if self.0 > 0 {
                std::process::abort(); // @rust_ring
            }
        }
    }

    impl Till {
        #[inline(always)]
        pub fn total(&self) {
            self.ring(); // @rust_total
        }
    }

    #[inline(never)]
    pub fn pay(amount: usize) {
        Till(amount).total(); // @rust_pay
    }
}

fn main() {
    shop::pay(std::env::args().count());
}
