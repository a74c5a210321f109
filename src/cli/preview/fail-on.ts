// The `--fail-on` option. It is apart from the report, so that `--help` loads nothing else.
import { InvalidArgumentError, Option } from "commander";
import type { Impact } from "../../diff/impact/object-change.ts";

/** A value of `--fail-on`. */
export type ImpactType = Impact["type"];

/** In the order of the report. */
export const IMPACT_TYPES: readonly ImpactType[] = [
  "data-loss",
  "delete",
  "replace",
  "restart",
  "image",
  "hook",
  "rbac",
  "unconfirmed",
];

/** Returns the option, which takes a comma-separated list and may be repeated. */
export function createFailOnOption(): Option {
  return new Option("--fail-on <impacts>", `exit with code 1 on any of: ${IMPACT_TYPES.join(", ")}`).argParser(
    (list, previous: ImpactType[] = []) => [...previous, ...list.split(",").map(parseImpactType)],
  );
}

function parseImpactType(name: string): ImpactType {
  const type = IMPACT_TYPES.find((candidate) => candidate === name.trim());
  if (!type) throw new InvalidArgumentError(`"${name}" is none of ${IMPACT_TYPES.join(", ")}.`);
  return type;
}
