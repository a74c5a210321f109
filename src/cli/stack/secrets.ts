import { getDecodedSecretValues } from "../../kinds/config-maps-and-secrets.ts";
import { redactor } from "../../secrets/secret-set.ts";
import { expandPathPattern } from "../../util/path.ts";
import { getSecretStrings, type Properties } from "../../util/properties.ts";
import type { StackResource } from "./state.ts";

/** Adds the secrets in the state of `resource`, which may belong to any provider, to the redactor. */
export function registerStateSecrets({ inputs, outputs }: StackResource): void {
  // The outputs of this provider mark more than the secrets: whole lists, and a Release's `__inputs`.
  const isKubernetesState = outputs.data.__inputs !== undefined && outputs.data.apiVersion !== undefined;
  const outputPaths = isKubernetesState ? [] : outputs.secrets.filter((path) => String(path) !== "__inputs");
  registerSecrets(inputs);
  registerSecrets({ data: outputs.data, secrets: outputPaths });
}

/** Adds the values at the secret path patterns of `data`, and the data of a Secret, to the redactor. */
export function registerSecrets({ data, secrets }: Properties): void {
  const paths = secrets.flatMap((pattern) => expandPathPattern(data, pattern));
  for (const text of [...getSecretStrings({ data, secrets: paths }), ...getDecodedSecretValues(data)])
    redactor.add(text);
}
