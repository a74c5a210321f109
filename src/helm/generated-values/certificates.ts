import { createPrivateKey, createPublicKey, type KeyObject, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import type { JsonObject } from "../../util/json.ts";
import { findPemBlocks } from "./encodings.ts";
import { formatGeneratedField } from "./generated-fields.ts";
import { createWarning, type GeneratedValue, listFields, type MergeState } from "./merge-state.ts";
import type { GeneratedSegment } from "./segments.ts";
import { getPlaceholderSubjectAltNames } from "./stubs.ts";

const HOUR_MS = 3_600_000;
/** Renewal starts this long before expiry, or when a third of the lifetime remains if that is later. */
const RENEWAL_WINDOW_MS = 30 * 24 * HOUR_MS;

/** A certificate or, without `certificate`, a private key. */
type Pem = { text: string; publicKey: KeyObject; certificate?: X509Certificate };

/** A member of a set of certificates and keys that are related by signature or by key. */
type Member = { value: GeneratedValue; label: string; rendered: Pem; deployed: Pem | undefined };
type DeployedMember = Member & { deployed: Pem };

/** Preserves or renews each set of certificates and keys as a whole, because the CA's key is seldom stored. */
export function preserveCertificates(state: MergeState, actual: readonly JsonObject[], userValues: JsonObject): void {
  const values = state.getValues("pem");
  if (values.length === 0) return;
  const suppliedBlocks = findPemBlocks(userValues);
  // These are supplied by the user, part of the chart, or returned by `lookup`.
  const staticPems = parsePems(findPemBlocks([...actual]).difference(new Set(values.map(({ newValue }) => newValue))));
  const externalPems = [...staticPems, ...parsePems(suppliedBlocks)];
  const members = values.flatMap((value) => {
    // `genCAWithKey` and similar functions return the user's own key.
    const rendered = suppliedBlocks.has(value.newValue) ? undefined : parsePem(value.newValue);
    const label = formatGeneratedField(value.occurrences[0].field);
    return rendered ? { value, label, rendered, deployed: parsePem(value.deployedValue) } : [];
  });
  for (const set of groupMembers(members)) {
    const shouldRenew = set.some(({ value }) => value.shouldRenew);
    for (const { value } of set) value.shouldRenew = shouldRenew;
    const deployedMembers = set.filter((member): member is DeployedMember => member.deployed !== undefined);
    if (!deployedMembers[0] || shouldRenew) continue;
    const missing = set.find(({ deployed }) => !deployed);
    const reason = missing
      ? `${missing.label} is not deployed`
      : getRenewalReason(deployedMembers, staticPems, externalPems);
    if (reason) {
      const summary = `Generated certificates and keys are renewed together, because ${reason}.`;
      const labels = listFields(set.map(({ value }) => value)).map(formatGeneratedField);
      const warning = createWarning(deployedMembers[0].value.occurrences[0].field, summary, ...new Set(labels));
      state.warnings.push({ ...warning, isTentative: missing !== undefined });
    } else {
      for (const { value, deployed } of deployedMembers) state.setValue(value.occurrences, deployed.text);
    }
  }
}

/** Returns why the certificate in `segment`, which `lookup` returned, needs renewal, or `undefined`. */
export function getCertificateProblem({ kind, value, placeholder }: GeneratedSegment): string | undefined {
  const certificate = kind === "pem" ? parsePem(value)?.certificate : undefined;
  if (!certificate) return undefined;
  // Charts also pass IP addresses as DNS names.
  const missingNames = getPlaceholderSubjectAltNames(placeholder).filter(
    (name) =>
      !`${certificate.subjectAltName}, `.includes(`DNS:${name}, `) && !(isIP(name) && certificate.checkIP(name)),
  );
  return missingNames.length > 0 ? `lacks the name ${missingNames.join(", ")}` : getExpiryWarning(certificate);
}

function groupMembers(members: readonly Member[]): Member[][] {
  const hasUnrenderedIssuer = ({ certificate }: Pem): boolean =>
    certificate?.issuer !== undefined && !members.some(({ rendered }) => certificate.verify(rendered.publicKey));
  const areRelated = (a: Pem, b: Pem): boolean =>
    isSignedByOrSharesKey(a, b) ||
    isSignedByOrSharesKey(b, a) ||
    (a.certificate?.issuer === b.certificate?.issuer && hasUnrenderedIssuer(a) && hasUnrenderedIssuer(b));
  let sets: Member[][] = [];
  for (const member of members) {
    const relatedSets = sets.filter((set) => set.some(({ rendered }) => areRelated(rendered, member.rendered)));
    sets = [...sets.filter((set) => !relatedSets.includes(set)), [...relatedSets.flat(), member]];
  }
  return sets;
}

function getRenewalReason(set: DeployedMember[], staticPems: Pem[], externalPems: Pem[]): string | undefined {
  for (const { label, rendered, deployed } of set) {
    const deployedAttributes = getAttributes(deployed);
    for (const [name, desired] of Object.entries(getAttributes(rendered))) {
      const current = deployedAttributes[name];
      if (current !== desired) return `the ${name} of ${label} must change from (${current}) to (${desired})`;
    }
  }
  const others = [...set, ...externalPems.map((pem) => ({ rendered: pem, deployed: pem }))];
  const mismatched = set.find(({ rendered, deployed }) =>
    others.some(
      (other) => isSignedByOrSharesKey(rendered, other.rendered) && !isSignedByOrSharesKey(deployed, other.deployed),
    ),
  );
  if (mismatched) return `${mismatched.label} does not match its private key or CA`;
  // Renewing the set would invalidate a certificate that the chart itself preserves.
  const hasStaticDependent = set.some(({ rendered, deployed }) =>
    staticPems.some((pem) => isSignedByOrSharesKey(pem, deployed) && !isSignedByOrSharesKey(pem, rendered)),
  );
  for (const { label, deployed } of hasStaticDependent ? [] : set) {
    const expiry = deployed.certificate && getExpiryWarning(deployed.certificate);
    if (expiry) return `${label} ${expiry}`;
  }
  return undefined;
}

function parsePem(text: string | undefined): Pem | undefined {
  if (text === undefined) return undefined;
  try {
    if (!text.startsWith("-----BEGIN CERTIFICATE")) return { text, publicKey: createPublicKey(createPrivateKey(text)) };
    const certificate = new X509Certificate(text);
    return { text, publicKey: certificate.publicKey, certificate };
  } catch {
    return undefined;
  }
}

function parsePems(blocks: Set<string>): Pem[] {
  return [...blocks].flatMap((block) => parsePem(block) ?? []);
}

/** Returns whether `a` is signed by the key of `b`, or has the same key. */
function isSignedByOrSharesKey(a: Pem, b: Pem): boolean {
  // `KeyObject.equals` leaves an OpenSSL error queued for keys of two types, and the next key then fails to parse.
  const toDer = ({ publicKey }: Pem): Buffer => publicKey.export({ type: "spki", format: "der" });
  return toDer(a).equals(toDer(b)) || (a.certificate?.verify(b.publicKey) ?? false);
}

/** Returns the attributes that the template's arguments determine. */
function getAttributes({ publicKey, certificate }: Pem): Record<string, string> {
  const { modulusLength, namedCurve } = publicKey.asymmetricKeyDetails ?? {};
  const key = [publicKey.asymmetricKeyType, modulusLength ?? namedCurve].filter(Boolean).join(" ");
  if (!certificate) return { key };
  return {
    key,
    subject: certificate.subject ?? "none",
    issuer: certificate.issuer ?? "none",
    names: certificate.subjectAltName?.split(", ").sort().join(", ") ?? "none",
    lifetime: `${Math.round(getLifetimeMs(certificate) / HOUR_MS) / 24} days`,
    role: certificate.ca ? "CA" : "leaf",
  };
}

/** Returns a phrase such as `expires on 2031-05-17` if `certificate` is due for renewal. */
function getExpiryWarning(certificate: X509Certificate): string | undefined {
  const remainingMs = certificate.validToDate.getTime() - Date.now();
  if (remainingMs > Math.min(RENEWAL_WINDOW_MS, getLifetimeMs(certificate) / 3)) return undefined;
  return `${remainingMs > 0 ? "expires" : "expired"} on ${certificate.validToDate.toISOString().slice(0, 10)}`;
}

function getLifetimeMs({ validFromDate, validToDate }: X509Certificate): number {
  return validToDate.getTime() - validFromDate.getTime();
}
