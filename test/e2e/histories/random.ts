import { createHash } from "node:crypto";

export type PickRandom = <T>(choices: readonly T[]) => T;

/** Returns a function that picks one of `choices`. Its sequence depends on `seed` alone. */
export function createPicker(seed: string): PickRandom {
  let drawCount = 0;
  return <T>(choices: readonly T[]): T => {
    const draw = createHash("sha256").update(`${seed} ${drawCount++}`).digest().readUInt32BE();
    return choices[draw % choices.length] as T;
  };
}
