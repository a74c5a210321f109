// A renewal requires a token that is derived from the deployed values. The renewal invalidates the token, so an
// environment variable that remains set has no further effect.
import { formatObjectRef, getObjectRef, getQualifiedName } from "../../kinds/object.ts";
import { formatMessage } from "../../util/provider-error.ts";
import type { DeployedObjects } from "./deployed-objects.ts";
import type { GeneratedField } from "./generated-fields.ts";
import type { Warning } from "./merge-state.ts";
import { deriveScryptHash } from "./salted-hashes.ts";

/** A comma-separated list of `NAME` or `NAME:KEY`, each confirmed by `@TOKEN`. */
export const RENEW_ENV_VAR = "EVENKEEL_RENEW";
const TOKEN_LENGTH = 8;

type Renewal = { fields: Set<GeneratedField>; warnings: Warning[] };

/** Returns those of `fields` that `RENEW_ENV_VAR` names with a valid token, and a warning for each request. */
export async function findRenewal(fields: readonly GeneratedField[], deployed: DeployedObjects): Promise<Renewal> {
  const renewal: Renewal = { fields: new Set(), warnings: [] };
  for (const request of process.env[RENEW_ENV_VAR]?.match(/[^\s,]+/g) ?? []) {
    const [target = "", suppliedToken] = request.split("@");
    const matches = fields.filter((field) => matchesTarget(field, target) && deployed.getValue(field) !== undefined);
    if (!matches[0]) continue;
    const deployedValues = JSON.stringify(matches.map((field) => deployed.getValue(field)));
    const token = (await deriveScryptHash(deployedValues, target)).slice(0, TOKEN_LENGTH);
    const objects = [...new Set(matches.map(({ object }) => formatObjectRef(getObjectRef(object))))].join(" and ");
    const label = `the generated ${[...new Set(matches.map(({ path }) => path.at(-1)))].join(", ")} of ${objects}`;
    let message = formatMessage(
      `Nothing is renewed yet. To renew ${label}, run with:`,
      `${RENEW_ENV_VAR}=${target}@${token}`,
    );
    if (suppliedToken?.toLowerCase() === token) {
      for (const field of matches) renewal.fields.add(field);
      message = `Renewing ${label}, as requested by ${RENEW_ENV_VAR}.`;
    } else if (suppliedToken !== undefined) {
      message = `The token in ${RENEW_ENV_VAR}=${request} is already used or invalid, so ${label} is preserved. Unset the environment variable, or omit the token to get a new one.`;
    }
    renewal.warnings.push({ message, objectIndex: matches[0].objectIndex });
  }
  return renewal;
}

function matchesTarget({ object, path }: GeneratedField, target: string): boolean {
  const ref = getObjectRef(object);
  return [ref.name, getQualifiedName(ref)].some((name) => target === name || target === `${name}:${path.at(-1)}`);
}
