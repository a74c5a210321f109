import * as fc from "fast-check";

/** One seed for each round of comparisons with the API server. Set EVENKEEL_ROUNDS=50 for a longer run. */
export const SEEDS = Array.from({ length: Number(process.env.EVENKEEL_ROUNDS ?? 1) }, (_, index) => index + 1);

/** Returns a seeded random generator, for values that depend on a schema that is itself generated. */
export async function createRandom(seed) {
  const [numbers] = await fc.sample(fc.iterator(fc.noBias(fc.nat()), { minLength: Infinity }), { seed, numRuns: 1 });
  const nextInt = (limit) => numbers.next().value % limit;
  const nextBoolean = (percent) => nextInt(100) < percent;
  return {
    nextInt,
    nextBoolean,
    pick: (options) => options[nextInt(options.length)],
    pickSubset: (options, percent = 50) => options.filter(() => nextBoolean(percent)),
    generateArray: (maxLength, generateItem) => Array.from({ length: nextInt(maxLength + 1) }, generateItem),
  };
}
