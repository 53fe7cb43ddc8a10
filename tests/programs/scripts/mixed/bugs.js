// bugs.js CALLER HOW LIBRARY
const [caller, how, library] = process.argv.slice(2);
const kept = [];

function checkout() {
  if (how === "abort") process.abort();
  if (how === "library") process.dlopen({exports: {}}, library);
  for (;;) kept.push({pair: [1, 2]});
}

function refund() {
  if (how === "abort") process.abort();
  if (how === "library") process.dlopen({exports: {}}, library);
  for (;;) kept.push({pair: [1, 2]});
}

({checkout, refund})[caller]();
