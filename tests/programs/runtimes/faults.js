// Catches WebAssembly traps, which V8 takes as SIGSEGV. Given an addon, it then crashes in it.
const loadsOutOfBounds = new Uint8Array([
  0, 97, 115, 109, 1, 0, 0, 0,
  1, 5, 1, 96, 0, 1, 127,                 // type: () -> i32
  3, 2, 1, 0,                             // one function
  5, 3, 1, 0, 1,                          // one page of memory
  7, 5, 1, 1, 102, 0, 0,                  // exported as "f"
  10, 9, 1, 7, 0, 65, 127, 40, 2, 0, 11,  // i32.load at -1
]);
const { f } = new WebAssembly.Instance(new WebAssembly.Module(loadsOutOfBounds)).exports;
for (let i = 0; i < 3; i++) {
  try {
    f();
  } catch (error) {
    require("fs").writeSync(1, error.message + "\n");
  }
}
if (process.argv[2]) process.dlopen({ exports: {} }, process.argv[2]);
