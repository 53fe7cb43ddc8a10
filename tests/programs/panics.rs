fn main() {
    let orders: Vec<usize> = Vec::new();
    println!("{}", orders[std::env::args().count()]);
}
