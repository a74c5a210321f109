import { scrypt } from "node:crypto";
import type { GeneratedValue, MergeState } from "./merge-state.ts";
import { ALPHANUMERIC_PLACEHOLDER, PRINTABLE_PLACEHOLDER } from "./stubs.ts";

/** 4 MB and about 10 ms per hash: some 100,000 times the cost of SHA-256, but small compared with running Helm. */
const SCRYPT_COST = { N: 2 ** 12, r: 8, p: 1 };
/** The length of `$2a$10$` and the salt. */
const BCRYPT_PREFIX_LENGTH = 29;
const ONLY_PLACEHOLDERS = new RegExp(`^(?:${ALPHANUMERIC_PLACEHOLDER}+|[=${PRINTABLE_PLACEHOLDER}-]+)$`);

/** A bcrypt hash takes 100 ms, and a chart whose objects were renamed is merged several times. */
const hashCache = new Map<string, Promise<string>>();

/** Returns 64 hex digits that are safe to show even if `text` holds secrets. Deployed annotations depend on them. */
export function deriveScryptHash(text: string, salt: string): Promise<string> {
  return hashCache.getOrInsertComputed(JSON.stringify([text, salt]), () => {
    const { promise, resolve, reject } = Promise.withResolvers<string>();
    scrypt(text, salt, 32, SCRYPT_COST, (error, bytes) => (error ? reject(error) : resolve(bytes.toString("hex"))));
    return promise;
  });
}

/** Preserves each bcrypt hash that still matches its password. Returns the hashes whose password is unknown. */
export async function preserveSaltedHashes(state: MergeState): Promise<GeneratedValue[]> {
  const unverifiable: GeneratedValue[] = [];
  for (const hash of state.getValues("saltedHash")) {
    const password = await findPassword(hash, state);
    const deployedHash = hash.shouldRenew ? undefined : hash.deployedValue;
    if (!password && !hasRandomInput(hash)) {
      unverifiable.push(hash);
    } else if (deployedHash !== undefined && (!password || (await verifyBcrypt(password.final, deployedHash)))) {
      // A random password that is rendered nowhere exists only as its hash, which needs no verification.
      state.setValue(hash.occurrences, deployedHash);
    } else if (password && password.final !== password.rendered) {
      state.setValue(hash.occurrences, await computeBcrypt(password.final, hash.newValue));
    }
  }
  return unverifiable;
}

/** Returns the password that a salted hash has in the deterministic render. */
export function getHashInput({ placeholder }: { placeholder: string }): string {
  return Buffer.from(placeholder.replace(/^.*<|>$/g, ""), "hex").toString();
}

export function hasRandomInput(saltedHash: { placeholder: string }): boolean {
  return ONLY_PLACEHOLDERS.test(getHashInput(saltedHash));
}

/** Returns the password of `hash` as it is rendered, and as it is with the random values in it preserved. */
async function findPassword(hash: GeneratedValue, state: MergeState) {
  const input = getHashInput(hash);
  const candidates = state.listExpansions(input);
  const hasPlaceholder = input.includes(ALPHANUMERIC_PLACEHOLDER) || input.includes(PRINTABLE_PLACEHOLDER);
  if (!hasPlaceholder && candidates.length === 1) return candidates[0];
  for (const password of candidates) if (await verifyBcrypt(password.rendered, hash.newValue)) return password;
  return undefined;
}

async function verifyBcrypt(password: string, hash: string): Promise<boolean> {
  // A deployed hash may specify any cost, and each increment doubles the time.
  const cost = Number(hash.slice(4, 6));
  return cost >= 4 && cost <= 14 && (await computeBcrypt(password, hash)) === hash;
}

/** Hashes `password` with the cost and the salt of `otherHash`. */
function computeBcrypt(password: string, otherHash: string): Promise<string> {
  const prefix = otherHash.slice(0, BCRYPT_PREFIX_LENGTH);
  return hashCache.getOrInsertComputed(prefix + password, async () =>
    (await import("bcryptjs")).hash(password, prefix),
  );
}
