import { diagnoseObject } from "../../await/diagnostics/readiness.ts";
import { isTerminating } from "../../await/rules/fields.ts";
import { computeHealth } from "../../await/rules/select.ts";
import { toFailed } from "../../await/rules/status.ts";
import { tryWithTimeout } from "../../await/wait.ts";
import { redactor } from "../../secrets/secret-set.ts";
import { ignoreProviderError } from "../../util/provider-error.ts";
import type { FieldComparison } from "./comparison.ts";

/** Why an object is unhealthy. Its keys are part of the JSON output of the command. */
export interface HealthProblem {
  state: "waiting" | "failed";
  /** A clause, such as `0 of 3 Pods are available`. */
  reason: string;
  /** The causes in the object's Pods and Events, as far as RBAC allows reading them. */
  details: string[];
}

/** Returns why the live object is unhealthy, or `undefined` if its readiness rule passes or it has none. */
export async function findHealthProblem({ live, cluster }: FieldComparison): Promise<HealthProblem | undefined> {
  // Another client may have set a malformed `waitFor` annotation.
  const status = isTerminating(live)
    ? toFailed("it is being deleted")
    : await computeHealth(live).catch(ignoreProviderError);
  if (!status || status.state === "ready") return undefined;
  // No logs, since a container may print secrets that the stack does not have.
  const diagnostics = await tryWithTimeout(new AbortController().signal, (signal) =>
    diagnoseObject(live, { cluster, since: 0, withLog: false, signal }),
  );
  const details = (diagnostics ?? []).map(({ message }) => redactor.mask(message));
  return { state: status.state, reason: redactor.mask(status.reason), details };
}
