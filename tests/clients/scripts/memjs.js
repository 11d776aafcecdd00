// Usage: memjs.js HOST:PORT. Prints what memjs returned, as JSON.
const memjs = require("memjs");

async function main() {
  const cache = memjs.Client.create(process.argv[2], { timeout: 30, conntimeout: 30, retries: 1 });
  const text = async (key) => (await cache.get(key)).value?.toString() ?? null;
  const seen = {};

  seen.add = [await cache.add("a", "x", {}), await cache.add("a", "y", {})];
  seen.replace = [await cache.replace("a", "ab", {}), await cache.replace("missing", "y", {})];
  await cache.append("a", "c");
  seen.values = [await text("a"), await text("missing")];
  seen.counter = [
    (await cache.increment("n", 1, { initial: 10 })).value,
    (await cache.decrement("n", 3, {})).value,
  ];
  seen.touch = [await cache.touch("a", 100), await cache.touch("missing", 100)];

  // These are all in flight together, and matched to their replies by the opaque.
  const numbers = [...Array(500).keys()];
  await Promise.all(numbers.map((number) => cache.set(`key${number}`, `${number}`, {})));
  seen.many = (await Promise.all(numbers.map((number) => text(`key${number}`)))).map(Number);

  seen.delete = [await cache.delete("a"), await cache.delete("a")];
  seen.items = await new Promise((resolve, reject) =>
    cache.stats((error, _, stats) => (error ? reject(error) : resolve(stats.curr_items))));
  await cache.flush();
  seen.flushed = await text("n");
  cache.close();
  console.log(JSON.stringify(seen));
}

main();
