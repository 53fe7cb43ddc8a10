// Works, allocates, throws and changes shapes until its input ends. Each call between its own
// functions is on a line that names the callee in a comment.
let kept = [];

function leaf(item, round) {
  const text = JSON.stringify(item) + round;
  if (kept.push({ text }) > 50000) kept = [];
  return /\d+x?$/.test(text) ? text.length : 0;
}

function small(item, round) {
  return leaf(item, round) + 1; // calls leaf
}

function compare(a, b) {
  return a.weight - b.weight;
}

function descend(depth, item, round) {
  if (depth > 0)
    return descend(depth - 1, item, round) + 1; // calls descend
  return small(item, round); // calls small
}

function risky(round) {
  if (round % 50 === 0) throw new Error("expected");
  return round;
}

class Item {
  constructor(index, round) {
    this.weight = (index * 7919) % 101 + (round % 300 > 250 ? 0.5 : 0);
    this["field" + (round >> 8) % 9] = small(index, round); // calls small
  }
}

function* produce(round) {
  for (let i = 0; i < 40; i++)
    yield new Item(i, round); // calls Item
}

function work(round) {
  const items = [...produce(round)]; // calls produce
  items.sort(compare); // calls compare
  let total = 0;
  for (const item of items)
    total += descend(round % 7, item, round); // calls descend
  try {
    total += risky(round); // calls risky
  } catch {
    total = 0;
  }
  return total;
}

let rounds = 0;
function turn() {
  for (let i = 0; i < 200; i++)
    work(rounds++); // calls work
  setImmediate(turn);
}

process.stdin.on("end", process.exit).resume();
console.log("ready");
setImmediate(turn);
