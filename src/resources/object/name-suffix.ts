import { hash } from "node:crypto";

const CONSTANTS = [0x61707865, 0x3320646e, 0x79622d32, 0x6b206574];
const QUARTER_ROUNDS = [
  [0, 4, 8, 12],
  [1, 5, 9, 13],
  [2, 6, 10, 14],
  [3, 7, 11, 15],
  [0, 5, 10, 15],
  [1, 6, 11, 12],
  [2, 7, 8, 13],
  [3, 4, 9, 14],
] as const;

/**
 * Returns the eight hex digits that the Go provider derives from `seed`, so that a saved plan holds under either:
 * the first eight values of Go's ChaCha8 generator (C2SP chacha8rand), each modulo 16.
 */
export function generateNameSuffix(seed: Uint8Array): string {
  const digest = hash("sha256", seed, "buffer");
  const key = Array.from({ length: 8 }, (_, i) => digest.readUInt32LE(i * 4));
  // The generator interleaves four blocks word by word, so the low halves of its values come from blocks 0 and 2.
  const blocks = [computeBlock(key, 0), computeBlock(key, 2)];
  return [0, 1, 2, 3].flatMap((word) => blocks.map((words) => ((words[word] as number) % 16).toString(16))).join("");
}

function computeBlock(key: number[], counter: number): Uint32Array {
  const words = Uint32Array.from([...CONSTANTS, ...key, counter, 0, 0, 0]);
  const mix = (sum: number, addend: number, target: number, bits: number): void => {
    words[sum] = (words[sum] as number) + (words[addend] as number);
    const mixed = (words[target] as number) ^ (words[sum] as number);
    words[target] = (mixed << bits) | (mixed >>> (32 - bits));
  };
  for (let doubleRound = 0; doubleRound < 4; doubleRound++) {
    for (const [a, b, c, d] of QUARTER_ROUNDS) {
      mix(a, b, d, 16);
      mix(c, d, b, 12);
      mix(a, b, d, 8);
      mix(c, d, b, 7);
    }
  }
  return words;
}
