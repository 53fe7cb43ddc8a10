// Usage: oracle.js ADDON FUNCTION TIER [worker]
// Prints its own stack as V8 sees it, and then calls the addon from the same place.
const fs = require("fs");
const vm = require("vm");
const threads = require("worker_threads");

const [path, action, tier, where] = process.argv.slice(2);
const addon = { exports: {} };
process.dlopen(addon, path);

// All but the interpreter's need --allow-natives-syntax.
const native = (name) => new Function("f", `return %${name}(f)`);
let onArrival = () => {};

function record() {
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (_, sites) => sites.map((site) => ({
    function: site.getFunctionName(), file: site.getFileName(),
    line: site.getLineNumber(), column: site.getColumnNumber(),
  }));
  fs.writeSync(1, JSON.stringify(new Error().stack.slice(2)) + "\n");
}

function arrive(isLast) {
  if (!isLast) return 0;
  onArrival();
  record();
  return addon.exports[action]();
}

function größe𝒳(isLast) {
  return arrive(isLast) + 1;
}

class Mill {
  constructor(isLast) {
    this.size = this.grind(isLast);
  }

  grind(isLast) {
    Math.max(isLast, 70000);
    return größe𝒳(isLast) + 1000;
  }
}

const inferred = {};
inferred.name = function (isLast) {
  return new Mill(isLast).size;
};

// Other ends of lines, and a script that does not start at the top of its file.
const shifted = vm.runInThisContext(
  "(function (f) { return function shifted(x) {\r\n\r\u2028 return f(x) + 1; }; })",
  { filename: "shifted.js", lineOffset: 10 })(inferred.name);

function outer(isLast) {
  größe𝒳(false);
  return shifted(isLast) + 1;
}

function compile() {
  const all = [größe𝒳, Mill, Mill.prototype.grind, inferred.name, shifted, outer];
  native("NeverOptimizeFunction")(arrive);
  if (tier === "sparkplug") return all.forEach(native("CompileBaseline"));
  all.forEach(native("PrepareFunctionForOptimization"));
  for (let i = 0; i < 5; i++) outer(false);
  native(tier.startsWith("maglev") ? "OptimizeMaglevOnNextCall" : "OptimizeFunctionOnNextCall")(outer);
  outer(false);
  if (tier.endsWith("invalidated")) onArrival = () => native("DeoptimizeFunction")(outer);
}

if (where === "worker" && threads.isMainThread) {
  new threads.Worker(__filename, { argv: process.argv.slice(2) });
} else {
  if (tier !== "interpreter") compile();
  [true].forEach((isLast) => outer(isLast));
}
